//! Past a limit, the refusal is quick and clear. Each job runs under a cap on memory and processor time.

use std::process::Command;

use crate::support::{Outcome, Run, Trial};

const MODEL: &str = "observe Items\nparam a = 1\n";

fn capped(trial: &Trial) -> Outcome {
    limited(trial, "ulimit -v 4000000 && ulimit -t 30")
}

fn limited(trial: &Trial, limits: &str) -> Outcome {
    let train = trial.command(&["--threads", "1"]);
    let mut command = Command::new("sh");
    command.args(["-c", &format!(r#"{limits} && exec "$@""#), "sh"]);
    command.arg(train.get_program()).args(train.get_args()).current_dir(trial.path("")).run()
}

#[test]
fn a_model_past_a_limit_is_refused() {
    let doubling: String = (0..60).map(|n| format!("def f{}(x) = f{n}(x) + f{n}(x + 1)\n", n + 1)).collect();
    for (text, phrase) in [
        ("# padding\n".repeat(110_000), "is over 1 MiB"),
        ((0..20_000).map(|n| format!("param p{n} = 0\n")).collect(), "at most 2000 parameters"),
        (format!("minimize {}a", "(".repeat(100_000)), "nested more than 64 levels"),
        (format!("minimize a{}", "^a".repeat(100_000)), "nested more than 64 levels"),
        ("scan Week {\n".repeat(10_000), "nested more than 64 levels"),
        (format!("minimize a{}", " + a".repeat(200_000)), "over 200000 terms"),
        (format!("def f0(x) = x * x\n{doubling}minimize f60(a)"), "over 200000 terms"),
        (
            format!("minimize {}exp(sin(a) * a) / a{}", "derivative(".repeat(50), ", a)".repeat(50)),
            "over 100000 operations",
        ),
    ] {
        capped(&Trial::shop(&format!("{MODEL}{text}"))).fails(2, &[phrase]);
    }
}

#[test]
fn sql_or_a_table_past_a_limit_is_refused() {
    let job =
        |tables: &str| Trial::new(&format!("T0.path = 't.csv'\n{tables}"), "observe T0; param a = 0; minimize a^2");
    let one = |sql: String| format!("T1.sql = '{sql}'");
    let doubled = |n: usize| format!("select a.x from T{n} a join T{n} b using (x)");
    for (tables, phrase) in [
        (one(format!("select x{} from T0", " + x".repeat(5000))), "more than 2000 operators deep"),
        (one(format!("select 1{}", " + 1".repeat(49_000))), "more than 2000 operators deep"),
        (one(format!("select 1{}", " + 1".repeat(500_000))), "more than 50000 words"),
        (one(format!("select 1{}", " union select 1".repeat(20_000))), "more than 2000"),
        ((0..40).map(|n| format!("T{}.sql = '{}'\n", n + 1, doubled(n))).collect(), "reads more than 2000 tables"),
        (
            one(format!(
                "with {} select * from T41",
                Vec::from_iter((1..41).map(|n| format!("T{} as ({})", n + 1, doubled(n).replace("T1 ", "T0 "))))
                    .join(", ")
            )),
            "reads more than 2000 tables",
        ),
    ] {
        capped(&job(&tables).csv(&[("t", "x 1")])).fails(2, &[phrase]);
    }
    let wide = |count: usize| {
        job("").file(
            "t.csv",
            &format!("{}x\n{}1", (1..count).map(|n| format!("c{n},")).collect::<String>(), "1,".repeat(count - 1)),
        )
    };
    capped(&wide(50_000)).fails(2, &["50000 columns, and the limit is 16384"]);
}

#[test]
fn a_model_of_thousands_of_lines_trains() {
    let lines: String = (0..5000).map(|n| format!("x{} = sin(x{n}) * a\n", n + 1)).collect();
    let trial = Trial::shop(&format!("{MODEL}x0 = a\n{lines}minimize x5000^2")).train_with("epochs=1");
    capped(&trial).says(&["published"]);
}

#[test]
fn a_cross_past_a_limit_is_refused() {
    let job = |rows: u32| {
        let side =
            |name: &str| format!("{name} = {{ sql = 'select value as {name} from range({rows})', key = ['{name}'] }}");
        let tables = format!("{}\n{}\nPairs = {{ cross = ['a', 'b'] }}", side("a"), side("b"));
        Trial::new(&tables, "observe a; param Pairs.w = 0; minimize (Pairs.w - 1)^2")
    };
    capped(&job(70_000)).fails(2, &["table Pairs would have 4900000000 rows"]);
    capped(&job(20_000)).fails(2, &["`Pairs.w` would have 400000000 rows"]);
}

#[test]
fn observations_that_fit_neither_memory_nor_disk_are_refused() {
    let side =
        |name: &str| format!("{name} = {{ sql = 'select value as {name} from range(3000000)', key = ['{name}'] }}");
    let tables = format!("{}\n{}\nPairs = {{ cross = ['a', 'b'] }}", side("a"), side("b"));
    capped(&Trial::new(&tables, "observe Pairs; param a.w = 0; minimize (a.w - b.b)^2")).fails(2, &["Pairs"]);
}

#[test]
fn what_cannot_go_to_disk_is_refused_beyond_the_memory() {
    let tables = "Keys = { sql = 'select value as id from range(2000000)', key = ['id'] }";
    let trial = Trial::new(tables, "observe Keys; param Keys.w = 0; minimize (Keys.w - 1)^2");
    let run = trial.command(&["--memory", "300MiB"]).run();
    run.fails(2, &["2000000 parameter rows would take", "--memory is 300.0 MiB", "set `train.finish = 0`"]);
}

#[test]
fn long_keys_count_twice_while_they_are_put_in_order() {
    let tables = "Pages = { sql = \"select repeat('x', 1000) || value as page from range(180000)\", key = ['page'] }
        Views = { sql = \"select value as id, repeat('x', 1000) || value as page from range(9)\", key = ['id'] }";
    let trial = Trial::new(tables, "observe Views; param Pages.w = 0; minimize (Pages.w - 1)^2");
    trial.command(&["--memory", "300MiB"]).run().fails(2, &["table Pages would take", "--memory is 300.0 MiB"]);
}

/// The files of a control group with 400 MiB stand in for the system's, where this process's own group would be.
#[test]
#[ignore = "needs root and unshare; tests/run includes it where they work"]
fn the_default_memory_follows_the_limit_of_a_control_group() {
    let script = r#"set -e; mount -t tmpfs groups /sys/fs/cgroup
        cd /sys/fs/cgroup; own=.$(awk -F: '$2 ~ /^$|memory/ { print $3; exit }' /proc/self/cgroup); mkdir -p "$own"
        cd "$own"; echo 419430400 > memory.max; echo 0 > memory.current; echo 'anon 0' > memory.stat
        cd "$0"; exec "$@""#;
    let tables = "Keys = { sql = 'select value as id from range(2000000)', key = ['id'] }";
    let trial = Trial::new(tables, "observe Keys; param Keys.w = 0; minimize (Keys.w - 1)^2");
    let (train, mut command) = (trial.command(&[]), Command::new("unshare"));
    command.args(["--mount", "sh", "-c", script]).arg(trial.path("")).arg(train.get_program()).args(train.get_args());
    command.run().fails(2, &["--memory is 300.0 MiB"]);
}

/// A tile is padded to its longest order, and a batch of 1,024 such tiles' lanes would take over the cap.
#[test]
fn one_very_long_order_pads_few_others() {
    let tables = "Lines = { sql = 'select value as line, greatest(value - 400000, 0) as ord, value % 7 as x from range(440000)', key = ['line'] }
        Orders = { by = 'Lines', key = ['ord'] }";
    let model = "observe Orders; param a = 0; minimize sum((a - Lines.x)^2) / count(Lines.x)";
    capped(&Trial::new(tables, model).train_with("epochs=1").train_with("batch=1024")).says(&["published"]);
}

/// The source is out of order, lacks pairs, has nulls, and needs wider numbers late.
#[test]
fn a_cross_that_outgrows_memory_gives_the_same_bits_and_errors_from_disk() {
    let job = |repeated: &str| {
        let cell = |n: u32| match n {
            _ if n.is_multiple_of(7) => String::new(),
            4001.. => (n * 40).to_string(),
            _ => (n % 5).to_string(),
        };
        let line = |n: u32| format!("{},{},{}\n", n * 37 % 4200 / 60, n * 37 % 4200 % 60, cell(n));
        let sales: String = (0..4100).map(line).collect();
        let tables = "Item = { by = 'Lines', key = ['item'] }
            Week = { by = 'Lines', key = ['week'] }
            Lines = { path = 'sales.csv' }
            Sales = { cross = ['Item', 'Week'], path = 'sales.csv' }";
        let model = "observe Item; target Sales.units; param Item.level = avg(Sales.units); param Week.lift = 1
            predict Sales.mean = Item.level * Week.lift; minimize abs(Sales.mean - Sales.units)";
        Trial::new(tables, model)
            .file("sales.csv", &format!("item,week,units\n{sales}{repeated}"))
            .train_with("epochs=2")
    };
    let trial = job("");
    let [roomy, tight, none] = ["1GiB", "16KiB", "0B"].map(|size| trial.run(&mut trial.command(&["--memory", size])));
    assert!(!roomy.log.contains("disk"));
    assert!(none.log.contains("each epoch reads some from disk"), "{}", none.log);
    for spilled in [tight, none] {
        assert!(spilled.log.contains("kept on disk"), "{}", spilled.log);
        assert_eq!(spilled.manifest["fingerprint"], roomy.manifest["fingerprint"]);
        assert_eq!(spilled.manifest["feed"], roomy.manifest["feed"]);
        assert_eq!(spilled.table("outputs/sales"), roomy.table("outputs/sales"));
    }
    job("50,3,1\n50,3,2\n").command(&["--memory", "0B"]).run().fails(2, &["1 duplicate key (item = 50, week = 3)"]);
}

#[test]
fn tables_that_fill_the_budget_leave_sql_its_memory() {
    let tables = "Item = { sql = 'select value as item, sin(value) as size from range(700000)', key = ['item'] }
        Week = { sql = 'select value as week from range(2)', key = ['week'] }
        Sales = { cross = ['Item', 'Week'], fill = { units = 0 }, sql = 'select value % 50 as item, value % 2 as week, count(*) as units from range(1000) group by 1, 2' }";
    let trial = Trial::new(tables, "observe Item; param a = 1; minimize (a * Item.size - Sales.units)^2");
    trial.command(&["check", "--threads", "1", "--memory", "5MiB"]).run().says(&["kept on disk"]);
}

#[test]
fn a_limit_on_the_size_of_files_is_named_and_harms_no_run() {
    let tables = "Keys = { sql = 'select value as id from range(50000)', key = ['id'] }";
    let trial = Trial::new(tables, "observe Keys; param Keys.w = 0; minimize (Keys.w - 1)^2").train_with("epochs=1");
    trial.command(&[]).run().succeeds();
    let latest = || std::fs::read(trial.path("store/latest.json")).unwrap();
    let published = latest();
    limited(&trial, "ulimit -f 100").fails(1, &["File too large"]);
    assert_eq!(latest(), published);
}

#[test]
fn a_cross_with_more_observations_than_any_disk_holds_is_refused() {
    let tables = "
        Left = { sql = 'select value as l from generate_series(1, 1000000)', key = ['l'] }
        Right = { sql = 'select value as r from generate_series(1, 1000000)', key = ['r'] }
        Pair = { cross = ['Left', 'Right'] }";
    Trial::new(tables, "observe Pair; param Left.a = 0; minimize (Left.a - Right.r)^2").is_refused(&[
        "1000000000000 observations of Pair",
        "TMPDIR",
        "observe one of its sides",
    ]);
}
