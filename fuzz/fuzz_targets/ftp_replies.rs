//! FTP replies read the same however the bytes are cut into reads, and none panics.

#![no_main]

#[path = "../../worker/src/protocols/files/ftp/reply.rs"]
mod reply;

/// The worker's own brings in its whole network layer.
mod protocols {
    pub mod remote {
        #[derive(Debug)]
        pub struct RemoteFault(#[allow(dead_code)] String);

        impl RemoteFault {
            pub fn broken(cause: impl ToString) -> Self {
                Self(cause.to_string())
            }

            pub fn refused(cause: String) -> Self {
                Self(cause)
            }

            pub fn saying(self, words: &str) -> Self {
                Self(self.0 + words)
            }

            pub fn missing(cause: String) -> Self {
                Self(cause)
            }
        }

        impl From<std::io::Error> for RemoteFault {
            fn from(error: std::io::Error) -> Self {
                Self::broken(error)
            }
        }
    }
}

use futures::executor::block_on;
use tokio::io::BufReader;

fn read_all(bytes: &[u8], read: usize) -> Vec<String> {
    let mut from = BufReader::with_capacity(read, bytes);
    let replies = std::iter::from_fn(|| block_on(reply::Reply::read(&mut from)).ok());
    replies
        .map(|it| format!("{:?}", (it.code, it.size(), it.time(), it.path(), it.port(), it.accepted().err())))
        .collect()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| assert_eq!(read_all(bytes, 8192), read_all(bytes, 3)));
