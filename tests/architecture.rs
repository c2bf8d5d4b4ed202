//! The rules of `docs/architecture.md` that a compiler does not check.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use syn::visit::Visit;
use syn::{Item, UseTree, Visibility};

use crate::support::{Run, repository};

const CRATES: [&str; 9] = ["core", "planner", "engine", "runs", "cluster", "query", "worker", "coordinator", "python"];

/// Each library that a package is built with, and its features.
fn dependencies(package: &str) -> BTreeSet<String> {
    let mut tree = Command::new(env!("CARGO"));
    tree.args([
        "tree",
        "--locked",
        "--edges",
        "normal,build",
        "--prefix",
        "none",
        "--format",
        "{p} {f}",
        "-p",
        package,
    ]);
    let printed = tree.current_dir(repository("")).run().succeeds();
    printed.lines().map(|line| line.trim_end_matches(" (*)").trim_end().to_owned()).collect()
}

#[test]
fn the_engine_the_store_and_the_python_package_need_neither_ballista_nor_clap() {
    for (package, barred) in [
        ("adsl-engine", &["ballista", "clap", "adsl-runs"][..]),
        ("adsl-runs", &["ballista", "clap"]),
        ("adsl-python", &["ballista", "clap"]),
    ] {
        let libraries = dependencies(package);
        assert!(libraries.iter().any(|library| library.starts_with("datafusion ")));
        let found = libraries.iter().find(|library| barred.iter().any(|name| library.starts_with(name)));
        assert_eq!(found, None, "in {package}");
    }
}

/// Otherwise installing one after the other would build a library, and all that depends on it, twice.
#[test]
fn the_worker_is_built_from_the_coordinators_libraries() {
    let (worker, coordinator) = (dependencies("adsl-worker"), dependencies("adsl-coordinator"));
    let own = Vec::from_iter(worker.difference(&coordinator).filter(|library| !library.starts_with("adsl-worker ")));
    assert!(own.is_empty(), "the coordinator has other features of {own:#?}");
}

#[test]
fn no_modules_import_each_other() {
    let mut circles = Vec::new();
    for name in CRATES {
        let (folder, mut modules) = (repository(name).join("src"), Modules::default());
        let root = if folder.join("lib.rs").exists() { "lib.rs" } else { "main.rs" };
        modules.read(&folder.join(root), &folder, vec![name.to_owned()]);
        let imports = modules.imports();
        assert!(name == "worker" || !imports.is_empty());
        let graph = DiGraphMap::<&str, ()>::from_edges(imports.iter().map(|(from, to)| (from.as_str(), to.as_str())));
        circles.extend(tarjan_scc(&graph).into_iter().filter(|set| set.len() > 1).map(|set| set.join(", ")));
    }
    assert!(circles.is_empty(), "these import each other: {circles:#?}");
}

type Name = Vec<String>;

/// The files of a crate, without its tests.
#[derive(Default)]
struct Modules(BTreeMap<Name, Module>);

#[derive(Default)]
struct Module {
    /// What each `use` brings in, by the name that it gets.
    aliases: BTreeMap<String, Name>,
    /// What the module's own code names. A re-export alone is no import.
    paths: Vec<Name>,
}

impl Modules {
    fn read(&mut self, file: &Path, folder: &Path, name: Name) {
        let mut module = Module::default();
        for item in syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap().items {
            match item {
                Item::Mod(child) if child.ident == "tests" => {}
                Item::Mod(child) if child.content.is_none() => {
                    let folder = folder.join(child.ident.to_string());
                    let file = Some(folder.join("mod.rs")).filter(|file| file.exists());
                    let child = [&name[..], &[child.ident.to_string()]].concat();
                    self.read(&file.unwrap_or_else(|| folder.with_extension("rs")), &folder, child);
                }
                Item::Use(item) => module.add_use(&item.tree, Vec::new(), matches!(item.vis, Visibility::Inherited)),
                item => module.visit_item(&item),
            }
        }
        self.0.insert(name, module);
    }

    /// The module that defines what `path` means in the module `at`, through any re-exports.
    fn resolve(&self, at: &[String], path: &[String]) -> Name {
        let Some((first, rest)) = path.split_first() else { return at.to_vec() };
        let child = [at, std::slice::from_ref(first)].concat();
        match (first.as_str(), self.0[at].aliases.get(first)) {
            ("crate", _) => self.resolve(&at[..1], rest),
            ("super", _) => self.resolve(&at[..(at.len() - 1).max(1)], rest),
            ("self", _) => self.resolve(at, rest),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest),
            (_, Some(alias)) if alias[0] != *first => self.resolve(at, &[alias, rest].concat()),
            _ => at.to_vec(),
        }
    }

    /// Each import between two files, and between the folders that hold them.
    fn imports(&self) -> BTreeSet<(String, String)> {
        let mut imports = BTreeSet::new();
        for (from, module) in &self.0 {
            for to in module.paths.iter().map(|path| self.resolve(from, path)).filter(|to| to != from) {
                imports.insert((from.join("::"), to.join("::")));
                if let Some(fork) = from.iter().zip(&to).position(|(a, b)| a != b) {
                    imports.insert((from[..=fork].join("/") + "/", to[..=fork].join("/") + "/"));
                }
            }
        }
        imports
    }
}

impl Module {
    fn add_use(&mut self, tree: &UseTree, prefix: Name, is_import: bool) {
        let with = |name: &syn::Ident| [&prefix[..], &[name.to_string()]].concat();
        let (alias, path) = match tree {
            UseTree::Path(path) => return self.add_use(&path.tree, with(&path.ident), is_import),
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(tree, prefix.clone(), is_import));
            }
            UseTree::Name(name) if name.ident == "self" => (prefix.last().cloned(), prefix.clone()),
            UseTree::Name(name) => (Some(name.ident.to_string()), with(&name.ident)),
            UseTree::Rename(rename) => (Some(rename.rename.to_string()), with(&rename.ident)),
            UseTree::Glob(_) => (None, prefix.clone()),
        };
        self.paths.extend(is_import.then(|| path.clone()));
        self.aliases.extend(alias.map(|alias| (alias, path)));
    }
}

impl Visit<'_> for Module {
    fn visit_path(&mut self, path: &syn::Path) {
        // A lone name in lower case is most often a variable.
        let name = Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string()));
        if name.len() > 1 || name[0].starts_with(char::is_uppercase) {
            self.paths.push(name);
        }
        syn::visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &Visibility) {}
}
