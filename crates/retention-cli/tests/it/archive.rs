use std::fs;

use crate::site::{Site, mentions};

#[test]
fn deleted_rows_can_be_read_back_from_a_folder_beside_the_configuration() {
    let (site, elsewhere) = (Site::active("[archive]\nurl = \"file://archive\""), Site::empty());
    elsewhere.ok(&format!("run --config '{}'", site.path("retention.toml").display()));
    assert_eq!(site.survivors(), [1, 2, 4, 5]);
    assert_eq!(site.json(0, "archive verify")["rows"], 2);
    let rows = site.ok("archive cat --tenant acme").stdout;
    assert_eq!(rows.lines().count(), 1);
    mentions(&rows, &["\"id\":3"]);
    assert_eq!(site.ok("archive cat --tenant acme --until 2001-01-01").stdout, "");

    fs::remove_dir_all(site.path("archive")).unwrap();
    assert_eq!(site.json(1, "archive verify")["missing"].as_array().unwrap().len(), 2);
    mentions(&Site::active("").refusal("config_invalid", "archive verify"), &["[archive]"]);
}
