//! Small trees with the things that tools disagree on.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::Generator;

const DIRECTORIES: &str = "src¦lib¦a¦b¦.hid¦build¦old docs¦[id]¦Src¦gen";
const FILES: &str = "a.txt¦b.txt¦ab.md¦B.md¦main.rs¦x.log¦keep.log¦.env¦two words.txt¦é.txt¦a¦i¦a-b.c¦a_b.c¦10¦9¦-n¦x.gen.ts";
const WORDS: &str = "a¦b¦ab¦aab¦abc¦foo¦Foo¦FOO¦foobar¦bar¦foo_bar¦is¦k¦1¦42¦3.14¦ ¦ ¦ ¦\t¦.¦*¦(¦)¦[¦]¦{¦}¦|¦+¦?¦^¦$¦\\¦-¦/¦\"¦#¦:¦=";
const WIDE: &str = "é¦É¦ß¦İ¦ı¦ſ¦\u{212a}¦—¦請¦\u{a0}¦\u{2003}¦🎉¦٣";
const IGNORES: &str = "*.log¦!keep.log¦build/¦/build¦/a¦a¦src/gen¦src/*.txt¦**/gen¦gen/**¦src/**/a.txt¦*.{md,rs}¦!.env¦!.hid/¦# note¦¦[ab].txt¦?.md¦*¦!*/¦!*.txt¦lib/*¦a.txt  ¦/*.c¦\\#x¦**/a/*¦b/";

impl Generator {
    pub(super) fn plant(&mut self, root: &Path) {
        let mut parents = vec![String::new()];
        for _ in 0..9 {
            let directory = self.random.choice(&parents).unwrap().clone() + &self.pick(DIRECTORIES);
            fs::create_dir_all(root.join(&directory)).unwrap();
            parents.push(format!("{directory}/"));
            self.directories.push(directory);
        }
        for index in 0..40 {
            let parent = if index < 8 { "" } else { self.random.choice(&parents).unwrap() };
            let file = parent.to_owned() + &self.pick(FILES);
            if !root.join(&file).is_dir() {
                self.write(&root.join(&file));
                self.files.push(file);
            }
        }
        for index in 0..4 {
            let text = self.several(1..if index == 3 { 4 } else { 2 }, "\n", |this| this.json(3));
            fs::write(root.join(format!("{index}.json")), text).unwrap();
        }
        for name in
            [".gitignore", ".gitignore", ".gitignore", ".ignore", ".rgignore", ".git/info/exclude"]
        {
            let parent = if self.chance(2) { "" } else { self.random.choice(&parents).unwrap() };
            if !self.chance(3) {
                let path = root.join(parent).join(name);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                let separator = self.pick("\n¦\n¦\r\n");
                fs::write(path, self.several(1..4, &separator, |this| this.pick(IGNORES))).unwrap();
            }
        }
        let (file, directory) = (self.files[0].clone(), self.directories[8].clone());
        let whole = root.join(&self.files[1]).to_string_lossy().into_owned();
        for (name, target) in [
            ("link", &*file),
            ("door", &directory),
            ("dangling", "nowhere"),
            ("loop", "loop"),
            ("whole", &whole),
        ] {
            symlink(target, root.join(name)).unwrap();
        }
        if self.chance(2) {
            symlink(self.pick("..¦../link¦../door"), root.join(&self.directories[0]).join("up"))
                .unwrap();
        }
    }

    fn write(&mut self, path: &Path) {
        let kind = self.random.u8(..40);
        let lines = if kind == 0 { 9000..20_000 } else { 0..14 };
        let line = |this: &mut Self| {
            this.several(0..7, "", |this| {
                let is_wide = kind < 9 && kind > 0 && this.chance(6);
                this.pick(if is_wide { WIDE } else { WORDS })
            })
        };
        let mut bytes =
            self.several(lines, if kind == 9 { "\r\n" } else { "\n" }, line).into_bytes();
        bytes.extend((!bytes.is_empty() && !self.chance(6)).then_some(b'\n'));
        let at = self.random.usize(..=bytes.len());
        match kind {
            0 if self.chance(3) => bytes.insert(at, 0),
            10 | 11 => bytes.insert(at, 0),
            12 => bytes.insert(at, 0xe9),
            13 => drop(bytes.splice(..0, *b"\xef\xbb\xbf")),
            _ => {}
        }
        fs::write(path, bytes).unwrap();
        let modified = SystemTime::UNIX_EPOCH
            + Duration::from_millis(1_700_000_000_000 + 400 * self.random.u64(..5));
        fs::File::options().write(true).open(path).unwrap().set_modified(modified).unwrap();
        let mode = match kind {
            14 => 0o200,
            _ if self.chance(5) => 0o755,
            _ => 0o644,
        };
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }

    fn json(&mut self, depth: u8) -> String {
        match self.random.u8(..5) {
            _ if depth == 3 && !self.chance(4) => {
                let members = ["b", "a", "c", "d-e"].map(|key| format!("\"{key}\": {}", self.json(2)));
                format!("{{{}}}", members.join(",\n "))
            }
            0 | 1 if depth > 0 => format!("[{}]", self.several(0..4, ", ", |this| this.json(depth - 1))),
            2 if depth > 0 => format!("{{\"{}\":{},\"a\":{}}}", self.pick("b¦c¦é"), self.json(depth - 1), self.json(0)),
            _ => self.pick(r#"null¦true¦false¦0¦1¦2¦-3¦2.5¦10¦1.0¦1e2¦0.001¦""¦"a"¦"ab"¦"é\n\t\"\u0001\u007f\/"¦"\ud83c\udf89"¦{}¦[]"#),
        }
    }
}
