//! Finding the module under test.

use std::env::{self, consts};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub fn workspace_root() -> &'static Path {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    here.ancestors()
        .nth(2)
        .expect("tests/support lies two levels down")
}

/// `RL_MODULE` (relative to the workspace), or else the release build, brought up to date once.
pub fn module_path() -> &'static Path {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let path =
            workspace_root().join(env::var_os("RL_MODULE").map_or_else(build, PathBuf::from));
        assert!(path.is_file(), "no module at {}", path.display());
        path
    });
    &PATH
}

fn build() -> PathBuf {
    let target = PathBuf::from(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()));
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(["build", "--release", "-p", "redis-rl", "--target-dir"])
        .arg(&target)
        .current_dir(workspace_root());
    // Build scripts watch what cargo sets for a running test, and would rebuild for each package.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&name);
        }
    }
    let output = cargo.output().expect("cargo runs");
    assert!(
        output.status.success(),
        "the module does not build:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    target.join(format!(
        "release/{}redis_rl{}",
        consts::DLL_PREFIX,
        consts::DLL_SUFFIX
    ))
}
