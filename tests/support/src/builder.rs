//! How a server is to be started.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Server, module_path};

/// Later lines win, so a test's own `config` overrides these.
const BASE_CONFIG: &str = "\
bind 127.0.0.1
save \"\"
enable-debug-command yes
enable-module-command yes
repl-diskless-sync-delay 0
";

#[derive(Clone)]
pub struct Builder {
    program: OsString,
    wrapper: Vec<OsString>,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    config: String,
    files: Vec<(PathBuf, Vec<u8>)>,
    with_module: bool,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            program: env::var_os("RL_SERVER").unwrap_or("redis-server".into()),
            wrapper: Vec::new(),
            args: Vec::new(),
            env: Vec::new(),
            config: BASE_CONFIG.to_owned(),
            files: Vec::new(),
            with_module: true,
        }
    }
}

impl Builder {
    /// Adds one or more lines to the configuration file.
    pub fn config(mut self, lines: impl AsRef<str>) -> Self {
        self.config.push_str(lines.as_ref());
        self.config.push('\n');
        self
    }

    pub fn without_module(mut self) -> Self {
        self.with_module = false;
        self
    }

    /// Runs this server program, whatever `RL_SERVER` says.
    pub fn program(mut self, program: impl Into<OsString>) -> Self {
        self.program = program.into();
        self
    }

    /// Runs the server under another command, such as `["valgrind", "-q"]`.
    pub fn wrapper(mut self, command: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.wrapper = command.into_iter().map(Into::into).collect();
        self
    }

    /// Adds an argument after the configuration file, such as `--sentinel`.
    pub fn arg(mut self, arg: impl Into<OsString>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Puts a file into the server's directory before it starts.
    pub fn file(mut self, path: impl Into<PathBuf>, contents: impl Into<Vec<u8>>) -> Self {
        self.files.push((path.into(), contents.into()));
        self
    }

    /// Starts the server and waits until it has loaded its data.
    #[track_caller]
    pub fn start(&self) -> Server {
        match self.try_start() {
            Ok(server) => server,
            Err(log) => panic!("the server did not start:\n{log}"),
        }
    }

    /// Like `start`, but a server that refuses to start gives its log.
    pub fn try_start(&self) -> Result<Server, String> {
        loop {
            match Server::launch(self) {
                // A program outside the tests took the port after it was found free.
                Err(log) if log.contains("Address already in use") => {}
                outcome => return outcome,
            }
        }
    }

    /// Fills `dir` and returns the command that runs a server there.
    pub(crate) fn prepare(&self, dir: &Path, port: u16) -> Command {
        for (path, contents) in &self.files {
            let path = dir.join(path);
            fs::create_dir_all(path.parent().unwrap_or(dir)).expect("a writable directory");
            fs::write(path, contents).expect("a writable directory");
        }
        let mut config = format!("port {port}\n");
        if self.with_module {
            config += &format!("loadmodule \"{}\"\n", module_path().display());
        }
        let config_file = dir.join("server.conf");
        fs::write(&config_file, config + &self.config).expect("a writable directory");

        let words: Vec<_> = self.wrapper.iter().chain([&self.program]).collect();
        let mut command = Command::new(words[0]);
        command
            .args(&words[1..])
            .arg(config_file)
            .args(&self.args)
            .envs(self.env.iter().cloned())
            .current_dir(dir);
        command
    }
}
