//! A job's SQL gives the same bits on any number of threads.

use super::*;

const ROWS: usize = 3000;

/// Amounts whose plain sum depends on their order, over `files` files. Every tenth is missing.
fn amounts(files: usize) -> Folder {
    let folder = Folder::with(&[]);
    let line = |id: usize| {
        let amount = (id as f64 * 0.37).sin() * 10_f64.powi(id as i32 % 9);
        format!("{id},{},{}\n", id % 3, if id.is_multiple_of(10) { String::new() } else { format!("{amount:.7}") })
    };
    for file in 0..files {
        let lines: String = (file..ROWS).step_by(files).map(line).collect();
        folder.write(&format!("s/{file}.csv"), format!("id,shop,amount\n{lines}"));
    }
    folder
}

async fn run(folder: &Folder, sql: &str, threads: usize, seed: u64) -> String {
    let job = format!("model = 'm'\ntrain.seed = {seed}\ntables.S.path = 's'\ntables.T.sql = \"{sql}\"");
    folder.write("job.toml", job);
    let job = Job::load(&folder.0.path().join("job.toml"), &[]).unwrap();
    let job = Job { now: "2025-03-04T05:06:07Z".parse().ok(), ..job };
    read(&Sources::open(&job, threads, &MemoryBudget::unlimited()).await.unwrap(), "T").await.unwrap()
}

/// The result, which must be the same for any threads and any layout of the files.
async fn everywhere(sql: &str) -> String {
    let first = run(&amounts(1), sql, 1, 0).await;
    for (files, threads) in [(7, 1), (7, 2), (4, 5)] {
        assert!(run(&amounts(files), sql, threads, 0).await == first, "{sql}: {files} files, {threads} threads");
    }
    first
}

fn numbers(result: &str) -> Vec<f64> {
    result.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn sums_and_means_of_floats_do_not_depend_on_the_order() {
    for sql in [
        "select sum(amount), avg(amount), mean(cast(amount * 2 as float)) from S",
        "select shop, sum(amount + 1) filter (where id > 9), count(distinct id) from S group by rollup (shop)",
        "select shop, sum(amount), count(distinct id) from S group by shop having avg(amount) <> 0",
        "select id, sum(amount) over (partition by shop), avg(amount) over (order by shop) from S",
        "select id, sum(amount) over (order by id rows 2 preceding) from S",
        "select id, amount / (select sum(amount) from S) from S",
        "select id, (select avg(amount) from S b where b.shop = a.shop) from S a",
    ] {
        everywhere(sql).await;
    }
    let exact = "select id < 10 as g, sum(0.1) as s, avg(id) as a, sum(amount) filter (where id = 0) as n, sum(id) as i \
                 from S where id < 30 group by 1";
    assert_eq!(
        everywhere(exact).await,
        "g:Boolean s:Float64 a:Float64 n:Float64 i:Int64 | false 2.0 19.5 ∅ 390 | true 1.0 4.5 ∅ 45"
    );
    assert_eq!(everywhere("select sum(amount) as s from S where id < 0").await, "s:Float64 | ∅");
}

#[tokio::test(flavor = "multi_thread")]
async fn mathematical_functions_do_not_depend_on_the_system() {
    let folder = amounts(1);
    let sql = "select value, exp(value * 0.01), power(sin(value), 1), power(value, 1.7) from generate_series(1, 3000)";
    let found = numbers(&run(&folder, sql, 1, 0).await);
    assert_eq!(found.len(), 4 * 3000);
    for row in found.chunks(4) {
        assert_eq!(row[1..], [libm::exp(row[0] * 0.01), libm::sin(row[0]), libm::pow(row[0], 1.7)]);
    }
    let inexact = "select count(*) as n from (select value as k, cast('1e' || value as double) as x, \
                   abs(power(3, value)) as y from generate_series(-300, 300)) \
                   where log(x) <> k or abs(k) <= 22 and (power(10, k) <> x or log(3, y) <> k)";
    assert_eq!(run(&folder, inexact, 1, 0).await, "n:Int64 | 0");
    let undefined = "select ln(x) > 0 as a, power(x, 0.5) > 0 as b, asin(x) > 0 as c from (values (-2.5)) as v(x)";
    assert_eq!(run(&folder, undefined, 1, 0).await, "a:Boolean b:Boolean c:Boolean | false false true");
    assert_has(&folder.show("T.sql = 'select power(value, -1) from generate_series(0, 1)'").await, "zero raised to");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_clock_stands_at_the_start_of_the_run() {
    let shown = everywhere("select now(), current_date, current_time as t, (select today() - 1) as y").await;
    assert_has(&shown, "| 2025-03-04T05:06:07 2025-03-04 05:06:07 2025-03-03");
}

#[tokio::test(flavor = "multi_thread")]
async fn draws_follow_the_seed_and_are_independent_even_for_equal_rows() {
    let moments = "select count(distinct a), avg(a), avg(a * b), count(distinct u) \
                   from (select random() as a, random() as b, uuid() as u from (select shop from S))";
    let [distinct, mean, product, ids] = numbers(&everywhere(moments).await)[..] else { panic!("four numbers") };
    assert_eq!([distinct, ids], [ROWS as f64; 2]);
    assert!((mean - 0.5).abs() < 0.02 && (product - 0.25).abs() < 0.02, "{mean} {product}");
    assert_ne!(run(&amounts(1), moments, 1, 1).await, run(&amounts(1), moments, 1, 0).await);

    for sample in [
        "select * from S where random() < 0.2",
        "select shop from S order by random() limit 600",
        "select a.shop from S a join S b on a.id = b.id and random() < 0.2",
        "select shop from S qualify row_number() over (order by random()) <= 600",
    ] {
        let counts = numbers(&everywhere(&format!("select count(*) from ({sample}) group by shop")).await);
        assert!(counts.len() == 3 && counts.iter().all(|count| (150.0..250.0).contains(count)), "{sample}: {counts:?}");
    }
    for sql in ["select random()", "select sum(random()) from S", "select random() < 0.5, count(*) from S group by 1"] {
        everywhere(sql).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_depends_on_the_order_of_the_files_does_not_depend_on_the_threads() {
    let folder = amounts(7);
    for sql in [
        "select shop, stddev(amount), corr(amount, id), first_value(id) from S group by shop",
        "select id, row_number() over () from S",
        "select id from S limit 700",
        "select distinct on (shop) shop, id from S",
    ] {
        let first = run(&folder, sql, 1, 0).await;
        for threads in [2, 3, 5] {
            assert!(run(&folder, sql, threads, 0).await == first, "{sql}: {threads} threads");
        }
    }
}

#[tokio::test]
async fn a_draw_is_not_taken_for_a_leak_of_the_target() {
    let tables =
        "S = { path = 's' }\nT = { sql = 'select amount, random() as noise, amount * random() as leak from S' }";
    let folder = amounts(1);
    let sources = folder.open(tables).await.unwrap();
    assert_eq!(
        ["noise", "leak"].map(|column| sources.leak(("T", column), ("T", "amount"), None).is_some()),
        [false, true]
    );
}
