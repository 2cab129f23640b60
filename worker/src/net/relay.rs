//! Gives a stream to a library that can only open its own sockets.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
};

use tokio::{io::copy_bidirectional, net::TcpListener, time::timeout};

use super::{STAGE_DEADLINE, Stream};

/// An address on loopback. The first connection to it is joined to `stream`, and no other is accepted.
pub async fn relay(mut stream: Box<dyn Stream>) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        let (mut library, _) = timeout(STAGE_DEADLINE, listener.accept()).await??;
        drop(listener);
        library.set_nodelay(true)?;
        copy_bidirectional(&mut library, &mut stream).await
    });
    Ok(address)
}
