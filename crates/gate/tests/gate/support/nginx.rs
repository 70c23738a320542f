//! The files under examples/, and nginx to run them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use redis_rl_test_support::workspace_root;

use super::Process;

/// An example's text with other addresses in it.
pub fn example(file: &str, changes: &[(&str, &str)]) -> String {
    let text = fs::read_to_string(workspace_root().join("examples").join(file)).unwrap();
    changes.iter().fold(text, |text, (old, new)| {
        assert!(text.contains(old), "{file} has no {old}");
        text.replace(old, new)
    })
}

/// What stands behind a gateway.
pub fn service() -> Process {
    nginx(
        "daemon off; pid nginx.pid; events {}\nhttp {
            access_log off;
            server { listen 127.0.0.1:8000; return 200 hello; }
        }",
    )
}

/// Runs nginx on a configuration that listens on 127.0.0.1:8000, moved to a free port.
pub fn nginx(config: &str) -> Process {
    // Debian's build would keep these in /var/lib/nginx, which only root may write.
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temporary = temporary.map(|kind| format!("{kind}_temp_path {kind};"));
    Process::start(|dir, port| {
        let config = config
            .replace("127.0.0.1:8000", &format!("127.0.0.1:{port}"))
            .replace("\nhttp {", &format!("\nhttp {{ {}", temporary.join(" ")));
        fs::write(dir.join("nginx.conf"), config).unwrap();
        fs::set_permissions(dir, Permissions::from_mode(0o755)).unwrap();
        let mut command = Command::new("nginx");
        command.arg("-p").arg(dir).args(["-c", "nginx.conf"]);
        command
    })
}
