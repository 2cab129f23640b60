//! What a flow means. Nothing here opens a socket or knows of Kubernetes.
//!
//! A [`spec`] is resolved into a [`plan`], which is [`validate`]d and compiled into a [`program`]. An [`attempt`] runs
//! the program on a [`message`], hands each of its [`calls`](program::calls) to its caller, and ends in a [`verdict`].
//!
//! Each group of modules below is a layer, and imports only from the groups before it. `tests/layers.rs` checks that.

// Plain data and helpers.
pub mod owner;
pub mod panics;
pub mod problem;
pub mod profile;
pub mod status;
pub mod text;

// Messages.
pub mod message;

// What users write, and what an attempt leaves behind.
pub mod failure;
pub mod handover;
pub mod spec;

// What follows from those alone.
mod compression;
pub mod plan;
pub mod streaming;
pub mod verdict;

// State that outlasts one step.
pub mod outage;
pub mod queue_history;
pub mod work;

// Steps, compiled and run.
pub mod program;

// Checking a whole flow, running one message through it, and what a person sees and corrects of one.
pub mod answer;
pub mod attempt;
pub mod correction;
pub mod validate;

// Parameters, whose values are checked like the fields that they fill; and `weir test`.
pub mod parameters;
pub mod simulation;

// Resources read from files.
pub mod documents;

// The schema for editors, and the reference page.
pub mod reference;
