//! `--check`, on the files that people write.

use std::fs;
use std::process::Command;

use redis_rl_test_support::workspace_root;
use tempfile::TempDir;

use crate::support::PROGRAM;

const WHOLE: &str = r#"listen = "127.0.0.1:8080"
redis = "redis://127.0.0.1:6379"

[[limit]]
key = "{ip}"
rule = "FIXED 5 1h"
"#;

/// What `--check` prints for a file that is right, or else its complaint.
fn check(file: impl AsRef<[u8]>) -> Result<String, String> {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("gate.toml"), file).unwrap();
    let mut command = Command::new(PROGRAM);
    command.args(["--check", "gate.toml"]);
    let output = command.current_dir(&dir).output().unwrap();
    match output.status.code() {
        Some(0) => Ok(String::from_utf8(output.stdout).unwrap()),
        Some(1) => Err(String::from_utf8(output.stderr).unwrap()),
        _ => panic!("{output:?}"),
    }
}

/// `WHOLE` with one line replaced, counting from 1. Line 3 is empty, and line 7 comes last.
fn with_line(number: usize, line: &str) -> String {
    let mut lines: Vec<_> = WHOLE.split('\n').collect();
    lines[number - 1] = line;
    lines.join("\n")
}

#[test]
fn it_listens_on_loopback_unless_told_otherwise() {
    let summary = check(with_line(1, "")).unwrap();
    assert!(summary.contains("listens on 127.0.0.1:8080"), "{summary}");
    assert!(summary.contains("FIXED 5 1h by {ip}"), "{summary}");
}

#[test]
fn other_ways_to_write_or_save_it_mean_the_same() {
    let clean = check(WHOLE).unwrap();
    let lines = [
        (1, "listen = 8080"),
        (1, "listen = 'localhost:8080'"),
        (2, "redis = '127.0.0.1:6379'"),
        (3, "deny_status = '429' # für Traefik"),
        (3, "trusted_proxies = []"),
        (4, "[limit]"),
        (5, "key = ' { IP } '"),
        (5, "\tkey='user:{ip}'"),
        (6, "rule = 'fixed  5 60min'"),
        (7, "mode = 'Exact'"),
        (7, "outage = 'LOCAL'"),
    ];
    let saved = [
        WHOLE.replace('\n', "\r\n"),
        format!("\u{feff}{}", WHOLE.replace('\n', " \r\n")),
        WHOLE.trim_end().to_owned(),
    ];
    let typed = lines.map(|(number, line)| with_line(number, line));
    for file in typed.iter().chain(&saved) {
        assert_eq!(check(file).as_ref(), Ok(&clean), "{file}");
    }
}

#[test]
fn a_mistake_gets_its_line_and_what_to_write() {
    for (number, line, advice) in [
        (1, "listen = ':8080'", "\"127.0.0.1:8080\""),
        (1, "listen = 127.0.0.1:8080", "straight quotes"),
        (1, "listen: \"127.0.0.1:8080\"", "rule = \"FIXED 5 1h\""),
        (1, "port = 8080", "listen"),
        (2, "redis = 'http://localhost'", "redis://"),
        (2, "redis = ''", "redis://"),
        (2, "redis = 6379", "redis://"),
        (2, "redis = ['redis://a', 'redis://b']", "redis+cluster://"),
        (3, "timeout = '2h'", "100ms"),
        (3, "trusted_proxies = ['nginx']", "10.0.0.0/8"),
        (3, "trusted_proxies = '10.0.0.1, 10.0.0.2'", "[\""),
        (3, "trusted_proxies = ['0.0.0.0/0']", "any end user"),
        (3, "trusted-proxies = ['10.0.0.1']", "trusted_proxies"),
        (3, "deny_status = 200", "403"),
        (3, "timeout = 100", "needs a unit"),
        (3, "instances = 0", "1 or more"),
        (3, "prefix = '{a}'", "letters"),
        (3, "rule = 'FIXED 5 1h'", "below a line [[limit]]"),
        (4, "[[limits]]", "[[limit]]"),
        (5, "key = 'ip'", "\"{ip}\""),
        (5, "key = '$remote_addr'", "\"{ip}\""),
        (5, "key = '{{ip}}'", "\"{ip}\""),
        (5, "key = '{ip'", "\"{ip}\""),
        (5, "key = '{X-Api-Key}'", "{header:X-Api-Key}"),
        (5, "key = '{header:X-Forwarded-For}'", "trusted_proxies"),
        (5, "key = {ip}", "straight quotes"),
        (5, "key = “{ip}”", "straight quotes"),
        (5, "key = ['{ip}']", "one value"),
        (6, "rule = '5/m'", "FIXED 100 1m"),
        (6, "rate = '5/m'", "rule = \"TOKEN 100 1m"),
        (6, "rule = 5", "FIXED 100 1m"),
        (6, "rule = 'FIXED 5 60'", "needs a unit"),
        (6, "rule = 'FIXED 5'", "period"),
        (6, "rule = 'POLICY web'", "policy = \""),
        (6, "rule = 'FIXED 5 1h AND FIXED 1 1s'", "[[limit]]"),
        (6, "rule = 'LEASE 5 1m'", "when a request ends"),
        (6, "policy = 'FIXED 5 1h'", "rule = \""),
        (6, "policy = ''", "RL.POLICY SET"),
        (7, "policy = 'web'", "not both"),
        (7, "rule = 'FIXED 1 1s'", "given once"),
        (7, "trusted_proxies = ['::1']", "above the first [[limit]]"),
        (7, "methods = ['GET']", "method,"),
        (7, "method = 'PSOT'", "\"POST\""),
        (7, "method = 'GET, POST'", "[\"POST\", \"PUT\"]"),
        (7, "method = []", "leave it out"),
        (7, "host = 'https://example.com'", "\"api.example.com\""),
        (7, "host = 'example.com:8000'", "\"api.example.com\""),
        (7, "path = 'api'", "\"/api\""),
        (7, "path = '/users/:id'", "plain prefix"),
        (7, "path = '/api/.*'", "plain prefix"),
        (5, "key =\u{a0}'{ip}'", "invisible"),
        (6, "rule = 'FIXED\u{a0}5 1h'", "invisible"),
        (7, "path = '/api\u{200b}'", "invisible"),
        (7, "mode = 'shadow'", "prefetch"),
        (7, "outage = 'open'", "allow"),
        (7, "assume = 'FIXED 1 1s'", "policy only"),
        (7, "max_keys = -1", "1 or more"),
        (7, "name = 'my limit'", "letters"),
    ] {
        let complaint = check(with_line(number, line)).expect_err(line);
        let at_line = complaint.contains(&format!("gate.toml:{number}: "));
        assert!(at_line && complaint.contains(advice), "{line}: {complaint}");
    }
}

#[test]
fn what_is_missing_or_too_much_is_named() {
    let limit = &WHOLE[WHOLE.find("[[").unwrap()..];
    let utf16 = format!("\u{feff}{WHOLE}");
    let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(check(utf16).unwrap_err().contains("save it as UTF-8"));

    for (file, advice) in [
        (with_line(2, ""), "add redis = \""),
        (with_line(5, ""), ":4: key: missing; add key = \"{ip}\""),
        (with_line(6, ""), ":4: rule: missing; add rule = \""),
        (WHOLE.replace(limit, ""), "add [[limit]]"),
        (
            format!("{WHOLE}name = 'a'\n{limit}name = 'a'"),
            ":11: name: another limit",
        ),
        (format!("{WHOLE}{}", limit.repeat(32)), "at most 32"),
    ] {
        let complaint = check(&file).expect_err(&file);
        assert!(complaint.contains(advice), "{file}: {complaint}");
    }
}

#[test]
fn the_files_in_the_manual_are_right() {
    let page = fs::read_to_string(workspace_root().join("docs/gateway.md")).unwrap();
    let blocks: Vec<_> = page.split("```toml\n").skip(1).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        check(block.split("```").next().unwrap()).unwrap();
    }
}

#[test]
fn it_tells_its_version() {
    let output = Command::new(PROGRAM).arg("--version").output().unwrap();
    let expected = concat!("rl-gate ", env!("CARGO_PKG_VERSION"), "\n");
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
}

#[test]
fn check_reads_the_file_that_config_names() {
    let check = |file| {
        let mut command = Command::new(PROGRAM);
        command.args(["--check", "--config", file]);
        command.current_dir(workspace_root()).output().unwrap()
    };
    assert!(check("packaging/gate.toml").status.success());
    let complaint = String::from_utf8(check("absent.toml").stderr).unwrap();
    assert!(complaint.contains("cannot read absent.toml"), "{complaint}");
}
