//! A TCP relay in front of a real server, which can lose a command or its reply.

use std::sync::{Arc, Mutex};

use redis_rl_test_support::Server;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    Command,
    Reply,
}

type Plan = Arc<Mutex<Option<(Loss, &'static str)>>>;

pub struct Relay {
    pub url: String,
    plan: Plan,
}

impl Relay {
    /// It runs until the test's runtime ends.
    pub async fn to(server: &Server) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("redis://{}", listener.local_addr().unwrap());
        let (plan, address) = (Plan::default(), server.addr());
        let shared = plan.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let server = TcpStream::connect(&address).await.unwrap();
                tokio::spawn(carry(client, server, shared.clone()));
            }
        });
        Self { url, plan }
    }

    /// Breaks the connection at the next command that has `word` in it.
    pub fn lose(&self, loss: Loss, word: &'static str) {
        *self.plan.lock().unwrap() = Some((loss, word));
    }

    pub fn has_struck(&self) -> bool {
        self.plan.lock().unwrap().is_none()
    }
}

async fn carry(mut client: TcpStream, mut server: TcpStream, plan: Plan) -> std::io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut up, mut down) = ([0; 16_384], [0; 16_384]);
    loop {
        tokio::select! {
            read = client.read(&mut up) => {
                let bytes = &up[..read?];
                let text = String::from_utf8_lossy(bytes);
                let due = plan.lock().unwrap().take_if(|(_, word)| text.contains(*word));
                match due {
                    None if !bytes.is_empty() => server.write_all(bytes).await?,
                    Some((Loss::Reply, _)) => {
                        server.write_all(bytes).await?;
                        return server.read(&mut down).await.map(drop);
                    }
                    _ => return Ok(()),
                }
            }
            read = server.read(&mut down) => match read? {
                0 => return Ok(()),
                length => client.write_all(&down[..length]).await?,
            }
        }
    }
}
