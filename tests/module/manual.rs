//! The `redis` blocks of the README and the manual, each page on an empty server.

use crate::common::connect;
use crate::common::script::{assert_none, files, read_page};

#[test]
fn every_example_gives_the_reply_shown() {
    let pages = [files("", "md"), files("docs", "md")].concat();
    let mut examples = 0;
    let mut mismatches = Vec::new();
    for page in pages {
        let steps = read_page(&page);
        let (_server, mut client) = connect();
        mismatches.extend(steps.iter().filter_map(|step| step.mismatch(&mut client)));
        examples += steps.len();
    }
    assert_none(&mismatches);
    assert!(examples > 0, "the manual's blocks were not found");
}
