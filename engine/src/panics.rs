//! A panic ends the process, except inside a library call that is known to panic on bad input.

use std::{
    cell::Cell,
    panic::{self, UnwindSafe},
};

thread_local! {
    static EXPECTED: Cell<bool> = const { Cell::new(false) };
}

/// A task that unwound would leave its process looking healthy, and a message uncounted as a killer.
pub fn make_fatal() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !EXPECTED.get() {
            print(panic);
            std::process::abort();
        }
    }));
}

/// `None` if `call` panics. That needs a build that unwinds.
pub fn contain<T>(call: impl FnOnce() -> T + UnwindSafe) -> Option<T> {
    EXPECTED.set(cfg!(panic = "unwind"));
    let result = panic::catch_unwind(call);
    EXPECTED.set(false);
    result.ok()
}
