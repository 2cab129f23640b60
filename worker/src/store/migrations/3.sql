-- The start of the back end's answer to the last failed attempt, in the form of weir_entries.message, and its key.
alter table weir_entries add column answer {bytes};
alter table weir_entries add column answer_key_id {text};
