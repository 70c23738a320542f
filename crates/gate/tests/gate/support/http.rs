//! An HTTP client that sends exactly what it is given, where a library would tidy it up.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};

use redis_rl_test_support::PATIENCE;
use socket2::{Domain, Socket, Type};

#[derive(Clone)]
pub struct Request {
    port: u16,
    source: Ipv4Addr,
    line: String,
    host: String,
    headers: String,
    body: String,
}

impl Request {
    /// `line` is a method and a target, as in `GET /`.
    pub fn new(port: u16, line: &str) -> Self {
        Self {
            port,
            source: Ipv4Addr::LOCALHOST,
            line: line.to_owned(),
            host: "localhost".to_owned(),
            headers: String::new(),
            body: String::new(),
        }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    pub fn host(mut self, host: &str) -> Self {
        host.clone_into(&mut self.host);
        self
    }

    pub fn body(mut self, body: &str) -> Self {
        body.clone_into(&mut self.body);
        self.header("Content-Length", &body.len().to_string())
    }

    /// Sends from 127.0.0.`user`, to stand for another machine.
    pub fn user(mut self, user: u8) -> Self {
        self.source = Ipv4Addr::new(127, 0, 0, user);
        self
    }

    /// Sends the request and leaves the reply unread.
    pub fn start(&self) -> TcpStream {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        let source = SocketAddr::from((self.source, 0));
        socket.bind(&source.into()).unwrap();
        let target = SocketAddr::from((Ipv4Addr::LOCALHOST, self.port));
        socket.connect(&target.into()).unwrap();
        let mut stream = TcpStream::from(socket);
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let text = format!(
            "{} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n{}\r\n{}",
            self.line, self.host, self.headers, self.body
        );
        // A server may answer and hang up before it has read everything.
        let _ = stream.write_all(text.as_bytes());
        stream
    }

    pub fn send(&self) -> Reply {
        Reply::read(self.start())
    }

    pub fn status(&self) -> u16 {
        self.send().status
    }

    pub fn statuses(&self, times: usize) -> Vec<u16> {
        (0..times).map(|_| self.status()).collect()
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
    head: String,
}

impl Reply {
    pub fn read(mut stream: TcpStream) -> Self {
        let mut text = Vec::new();
        let ending = stream.read_to_end(&mut text);
        let text = String::from_utf8_lossy(&text);
        let Some((head, body)) = text.split_once("\r\n\r\n") else {
            panic!("no reply: {ending:?} after {text:?}");
        };
        Self {
            status: head.split(' ').nth(1).unwrap().parse().unwrap(),
            body: body.to_owned(),
            head: head.to_owned(),
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        headers.find_map(|(other, value)| other.eq_ignore_ascii_case(name).then_some(value))
    }

    /// Checks for a 429 that says to come back once a window of `seconds`, just opened, has ended.
    #[track_caller]
    pub fn assert_limited_for(&self, seconds: u64) {
        assert_eq!(self.status, 429, "{self:?}");
        let wait: u64 = self.header("Retry-After").unwrap().parse().unwrap();
        assert!((seconds - 120..=seconds).contains(&wait), "{self:?}");
    }
}
