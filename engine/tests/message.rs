//! The section reader, and the copies that users' queues keep across releases.

use bytes::Bytes;
use jiff::Timestamp;
use proptest::{prelude::*, test_runner::RngSeed};
use weir_engine::{
    message::{
        FailureRecord, Message, Progress, Sending, Value,
        wire::{self, MAX_DEPTH, WireError},
    },
    spec::BrokerType,
};

fn order() -> Message {
    let mut message = Message::new(&b"{\"id\": 7}"[..]);
    let headers: [(&str, Value); 6] = [
        ("JMSMessageID", Value::Unsigned(7)),
        ("JMSXUserID", "alice".into()),
        ("JMSExpiration", 4_000_000_000_000.into()),
        ("_AMQ_DUPL_ID", Value::Binary(vec![1, 2])),
        ("region", "north".into()),
        ("weir_error", "from an earlier flow".into()),
    ];
    for (name, value) in headers {
        message.set_header(name, value).unwrap();
    }
    reread(&message)
}

fn reread(message: &Message) -> Message {
    Message::decode(&message.encode().into()).unwrap()
}

fn sorted_headers(message: &Message) -> Vec<(String, Value)> {
    let mut headers: Vec<_> = message.headers().filter(|(name, _)| name != "JMSDeliveryMode").collect();
    headers.sort_by(|left, right| left.0.cmp(&right.0));
    headers
}

#[test]
fn a_retry_copy_is_safe_and_restores_whole() {
    for broker in BrokerType::ALL.into_iter().filter(|broker| broker.profile().annotations) {
        let due = Timestamp::from_second(2_000_000_000).unwrap();
        let progress = Progress {
            attempts: 2,
            due: Some(due),
            step: "erp".into(),
            error: "HTTP 500".into(),
            answer: "Customer 10005 is blocked".into(),
            resume: "1:2:3".into(),
            waits_for: "erp:443".into(),
        };
        let mut copy = reread(&order().retry_copy(broker.profile(), &progress));
        assert_eq!(copy.header("JMSDeliveryMode"), Some(Value::Int(2)));
        assert!(["JMSXUserID", "JMSExpiration", "_AMQ_DUPL_ID"].iter().all(|name| copy.header(name).is_none()));
        assert_eq!(copy.id() != "7", broker.profile().drops_repeated_ids);
        assert_eq!(Progress { due: Some(due), ..copy.progress() }, progress);
        assert!(copy.progress().due >= Some(due));
        copy.restore(true);
        assert_eq!((sorted_headers(&copy), copy.body()), (sorted_headers(&order()), order().body()), "{broker:?}");
    }
}

/// These names and encodings are in users' queues. A release that changes them must still read these.
#[test]
fn a_stored_dead_letter_opens() {
    let mut stored = Message::new(&b"body"[..]);
    stored.set_application_header("weir_attempts", 4);
    for (name, text) in [
        ("weir_step", "erp"),
        ("weir_error", "HTTP 500"),
        ("weir_flow", "orders"),
        ("weir_source", "in"),
        ("weir_failed_at", "2030-01-01T00:00:00.000Z"),
        ("weir_user_id", "amqp:oAVhbGljZQ=="),
        ("weir_message_id", "order-7"),
        ("weir_kept_flow", "earlier"),
    ] {
        stored.set_application_header(name, text);
    }
    let (step, error, flow, source) = ("erp".into(), "HTTP 500".into(), "orders".into(), "in".into());
    let failed_at = "2030-01-01T00:00:00Z".parse().unwrap();
    let record = FailureRecord { attempts: 4, step, error, answer: String::new(), flow, source, failed_at };
    assert_eq!(stored.failure_record(), Some(record));
    stored.restore(true);
    assert_eq!((stored.id(), stored.header_text("JMSXUserID")), ("order-7".into(), Some("alice".into())));
    assert_eq!(stored.application_headers().collect::<Vec<_>>(), [("weir_flow".to_owned(), "earlier".into())]);
}

#[test]
fn a_sender_cannot_slip_in_a_user_id() {
    let mut forged = Message::new(&b""[..]);
    forged.set_application_header("weir_user_id", "amqp:oAVhbGljZQ==");
    forged.restore(false);
    assert_eq!(forged.header("JMSXUserID"), None);
}

#[test]
fn nesting_past_the_limit_is_refused_without_recursing_into_it() {
    let nested = |depth| (0..depth).fold(wire::NULL.to_vec(), |inner, _| wire::list([inner]));
    assert_eq!(reread(&Message::with_value(&nested(MAX_DEPTH))).check_body(), Ok(()));
    assert_eq!(reread(&Message::with_value(&nested(2000))).check_body(), Err(WireError::TooDeep));
    let descriptors = [vec![0; 1_000_000], vec![0x40; 1_000_001]].concat();
    assert_eq!(reread(&Message::with_value(&descriptors)).check_body(), Err(WireError::TooDeep));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn whatever_a_damaged_message_decodes_to_can_be_read_and_sent_on(
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..4),
    ) {
        let mut encoded = order().encode();
        for (place, byte) in damage {
            *place.get_mut(&mut encoded) = byte;
        }
        if let Ok(message) = Message::decode(&Bytes::from(encoded)) {
            let sent = message.for_broker(BrokerType::RabbitMQ.profile(), Sending::default(), Timestamp::UNIX_EPOCH);
            let sent = reread(&sent.unwrap());
            prop_assert_eq!(sent.body(), message.body());
            prop_assert_eq!(sent.application_headers().count(), message.application_headers().count());
        }
    }
}

#[test]
fn a_dead_letter_fits_wherever_its_original_did_and_keeps_what_has_room() {
    let profile = BrokerType::RabbitMQ.profile();
    // No header, no ID, and a property in the shortest encoding.
    let sent = [&[0, 0x53, 0x74, 0xc1, 7, 2, 0xa1, 1, b'k', 0xa1, 1, b'v', 0, 0x53, 0x75, 0xa0, 2][..], b"{}"].concat();
    let original = Message::decode(&sent.clone().into()).unwrap();
    let failure_record = FailureRecord { error: "e".repeat(900), flow: "orders".into(), ..FailureRecord::default() };
    let copy = original.dead_letter_copy(profile, &failure_record);
    for largest in sent.len()..copy.encode().len() {
        let small = reread(&copy.within(largest as u64).unwrap());
        assert!(small.encode().len() <= largest);
        assert_eq!((small.body(), small.header_text("k")), (original.body(), Some("v".into())));
        assert!(largest < sent.len() + 40 || small.owner().is_some());
        assert!(largest < sent.len() + 200 || small.failure_record().is_some());
    }
    assert_eq!(copy.within(sent.len() as u64 - 1), None);
}
