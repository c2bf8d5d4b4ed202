//! Each worker reads, holds and trains its share, and the result is the embedded run's.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::spawn;

use arrow::array::{AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::file::metadata::ParquetMetaDataReader;

use super::site::{FINGERPRINT, Site, make_certificate};
use super::warehouse::{FILES, LINES};
use crate::support::{Background, Run, S3, python};

/// Each file of the published run, but for those that give its name and its times.
fn tables(site: &Site) -> Vec<Vec<u8>> {
    let run = format!("runs/{}", site.manifest()["run"].as_str().unwrap());
    let files = ["parameters", "state", "outputs"].into_iter().flat_map(|kind| site.files(&format!("{run}/{kind}")));
    files.map(|file| fs::read(file).unwrap()).collect()
}

fn usage(site: &Site, figure: &str) -> Vec<u64> {
    site.manifest()["workers"].as_array().unwrap().iter().map(|worker| worker[figure].as_u64().unwrap()).collect()
}

#[test]
fn any_number_of_workers_and_any_memory_give_the_same_files_and_scores() {
    let site = Site::warehouse();
    site.edit("job.toml", "[train]", "[evaluate]\nholdout = 'Lines.paid > 1.4'\n[train]");
    let results = |site: &Site| {
        (tables(site), ["fingerprint", "loss", "objectives", "metrics", "feed"].map(|key| site.manifest()[key].clone()))
    };
    site.embedded().run().succeeds();
    let (embedded, [read], [held]) = (results(&site), &usage(&site, "bytes_read")[..], &usage(&site, "rows_held")[..])
    else {
        panic!()
    };
    site.embedded().args(["--memory", "0B"]).run().says(&["kept on disk"]);
    assert!(results(&site) == embedded, "from disk");
    let mut workers = Vec::new();
    for count in [1, 2, 3, 8] {
        workers.extend(site.workers(count - workers.len()));
        let run = site.coordinator(count).run();
        assert!(!run.stderr.contains("passes through the coordinator"), "{}", run.stderr);
        run.succeeds();
        assert!(results(&site) == embedded, "{count} workers");
        let dimensions = held - LINES as u64;
        let facts = Vec::from_iter(usage(&site, "rows_held").into_iter().map(|rows| rows - dimensions));
        assert!(
            facts.iter().sum::<u64>() == LINES as u64
                && facts.iter().all(|&rows| rows < 3 * LINES as u64 / 2 / count as u64),
            "{facts:?}"
        );
        assert!(usage(&site, "bytes_read").into_iter().all(|bytes| bytes < 2 * read / count as u64));
    }
}

#[test]
fn explain_shows_what_each_worker_would_do() {
    let site = Site::warehouse();
    let plan = site.explain(&["--workers", "3"]);
    assert!(
        plan.contains("partitions, by the key of Lines") && plan.contains("parameter rows stay with one shard"),
        "{plan}"
    );
    let lines = plan.split_once("Workers\n").unwrap().1.lines().skip(1);
    let figures = Vec::from_iter(
        lines.map(|line| Vec::from_iter(line.split_whitespace().map(|cell| cell.parse::<u64>().unwrap()))),
    );
    let _workers = site.workers(3);
    site.coordinator(3).run().succeeds();
    // Each of the 8,497 customers who have bought is in one shard, and each product in up to all 11.
    let shards = site.manifest()["shards"].as_array().unwrap().clone();
    let upstream_rows: u64 = shards.iter().map(|shard| shard["upstream_rows"].as_u64().unwrap()).sum();
    assert!((8497 + 307..=8497 + 11 * 307).contains(&upstream_rows), "{upstream_rows}");
    assert_eq!(Vec::from_iter(figures.iter().map(|line| line[1])), usage(&site, "bytes_read"));
    assert_eq!(Vec::from_iter(figures.iter().map(|line| line[2])), usage(&site, "rows_held"));
    // Only the products travel in a round: at most four times, in under 30 bytes.
    assert!(figures.iter().all(|line| (1..8 * 30 * 307).contains(&line[4])), "{plan}");
}

#[test]
fn flaws_are_counted_and_shown_alike_wherever_their_rows_land() {
    let twice = Site::warehouse_with(|place, (line, customer)| {
        (if place % 5000 == 1 { format!("order line {:06}", place / 2) } else { line }, customer)
    });
    let strangers = Site::warehouse_with(|place, (line, customer)| {
        (line, if place % 4000 == 0 { format!("X{}", place % 3) } else { customer })
    });
    let broken = Site::warehouse();
    broken.edit("model.adsl", "penalize", "minimize log(1.51 - Lines.paid + 0 * elasticity)\npenalize");
    for (site, phrase) in [
        (twice, "8 duplicate keys (line = order line 000000; line = order line 002500; line = order line 005000; "),
        (strangers, "has no match in Customer for 9 rows (customer = X0; customer = X1; customer = X2)"),
        (broken, "is not finite for the observation line = order line "),
    ] {
        let _workers = site.workers(3);
        site.assert_fails_alike(phrase);
    }
}

/// The warehouse, with these `customers` among 70,000, and workers to which that is a large table.
fn many_customers(customers: &str) -> (Site, Vec<Background>) {
    let (site, all) = (
        Site::warehouse(),
        "(select 'C-' || value as customer, 1.0 + value % 9 as income, value % 13 as region from range(70000))",
    );
    let tables = format!(
        "Region = {{ by = 'Customer', key = ['region'] }}\nCustomer = {{ sql = \"{}\",",
        customers.replace("ALL", all)
    );
    site.edit("job.toml", "Customer = { path = \"${data}/customers.parquet\",", &tables);
    site.edit(
        "model.adsl",
        "param Customer.level = 0",
        "param Region.lift = 0\nparam Customer.level = random.normal(0, 0.01)",
    );
    site.edit("model.adsl", "exp(Customer.level", "exp(Region.lift + Customer.level");
    site.edit(
        "model.adsl",
        "penalize",
        "output Customer.worth = Customer.income * exp(Customer.level + Region.lift)\npenalize",
    );
    let workers = (0..3).map(|_| site.worker().args(["--memory", "64MiB"]).start()).collect();
    (site, workers)
}

#[test]
fn a_worker_holds_only_the_rows_that_it_reaches_of_a_large_dimension() {
    let (site, _workers) = many_customers("select * from ALL");
    site.embedded().run().succeeds();
    let embedded = tables(&site);
    site.coordinator(3).run().succeeds();
    assert!(tables(&site) == embedded);
    // A third of the lines and of the customers, and the 8,497 customers who have bought.
    let held = usage(&site, "rows_held");
    assert!(held.iter().all(|&rows| rows < (LINES as u64 + 70_000) * 2 / 5 + 8497), "{held:?}");
}

#[test]
fn a_large_dimensions_flaws_are_shown_as_on_one_machine() {
    for (customers, phrase) in [
        (
            "select * from ALL union all select * from ALL where customer like '%9999'",
            "7 duplicate keys (customer = C-19999; ",
        ),
        (
            "select * from ALL where customer not in ('C-1', 'C-9')",
            "has no match in Customer for 10 rows (customer = C-1; customer = C-9)",
        ),
        (
            "select customer, nullif(income, 9) as income, region from ALL",
            "`income` is null in 7777 rows (customer = C-10007; ",
        ),
    ] {
        let (site, _workers) = many_customers(customers);
        site.assert_fails_alike(phrase);
    }
}

#[test]
fn workers_index_a_large_dimension_themselves_where_their_facts_outnumber_its_rows() {
    for strangers in [false, true] {
        let site = Site::warehouse_with(|place, (line, _)| {
            (
                line,
                if strangers && place % 4000 == 0 {
                    format!("X{}", place % 3)
                } else {
                    format!("C-{}", place * place % 8999)
                },
            )
        });
        let customers = "sql = \"select 'C-' || value as customer, 1.0 + value % 9 as income from range(9000)\"";
        site.edit("job.toml", "path = \"${data}/customers.parquet\"", customers);
        let start = |_| site.worker().args(["--memory", "8MiB"]).env("ADSL_LOG", "adsl_planner=debug").start();
        let workers = [(); 3].map(start);
        if strangers {
            site.assert_fails_alike(
                "has no match in Customer for 9 rows (customer = X0; customer = X1; customer = X2)",
            );
        } else {
            site.embedded().run().succeeds();
            let embedded = tables(&site);
            site.coordinator(3).run().succeeds();
            assert!(tables(&site) == embedded);
        }
        workers[0].wait_for("every worker indexes all keys of Customer");
    }
}

#[test]
fn each_of_many_rounds_gets_the_shared_rows_that_it_reaches() {
    let site = Site::warehouse();
    // With more rounds than sets of rows, and each reaching only some of the products.
    site.edit(
        "job.toml",
        "batch = 256\nshards = 11\nrounds = 2\nfinish = 40",
        "batch = 16\nshards = 11\nrounds = 19\nfinish = 3",
    );
    site.embedded().run().succeeds();
    let (embedded, _workers) = (tables(&site), site.workers(3));
    site.coordinator(3).run().succeeds();
    assert!(tables(&site) == embedded);
}

/// As [`many_customers`], each in one of 80,000 households, of which some are left out. Both name a region.
fn households(region: &str, filter: &str) -> (Site, Vec<Background>) {
    let (site, workers) =
        many_customers("select *, 'household ' || (substr(customer, 3)::int + 13) as household from ALL");
    let households = format!(
        "Household = {{ sql = \"select 'household ' || value as household, value % 4 as size, {region} as region from range(80000) {filter}\", key = ['household'] }}\nRegion ="
    );
    site.edit("job.toml", "Region =", &households);
    site.edit("model.adsl", "param Region.lift = 0", "param Region.lift = 0\nparam Household.taste = 0");
    site.edit("model.adsl", "exp(Region.lift", "exp(0.01 * Household.size * Household.taste + Region.lift");
    site.edit("model.adsl", "Customer.income * exp(", "Customer.income * exp(Household.size + ");
    (site, workers)
}

#[test]
fn a_large_dimension_is_divided_behind_another() {
    let (site, _workers) = households("value % 13", "");
    site.embedded().run().succeeds();
    let embedded = tables(&site);
    site.coordinator(3).run().succeeds();
    assert!(tables(&site) == embedded);
    let held = usage(&site, "rows_held");
    // Its own pieces of the households come beside those of its customers.
    assert!(held.iter().all(|&rows| rows < (LINES as u64 + 220_000) * 2 / 5 + 2 * 8497), "{held:?}");

    for (region, filter, phrase) in [
        ("value % 13", "where value % 20000 <> 20", "has no match in Household for 4 rows (household = household 20; "),
        (
            "case when value % 20000 = 20 then (value + 1) % 13 else value % 13 end",
            "",
            "which disagree for 4 rows (customer = C-20007; ",
        ),
    ] {
        let (site, _workers) = households(region, filter);
        site.assert_fails_alike(phrase);
    }
}

/// `City` is large enough for executors to encode its keys, and `Stock` to be cut into more pieces than `City` is.
#[test]
fn a_large_dimension_keeps_its_keys_above_a_far_larger_one() {
    const CITIES: usize = 530_000;
    let job = format!(
        "model = 'model.adsl'
        [tables]
        City = {{ sql = 'select 3 * value as city, value as size from range({CITIES})', key = ['city'] }}
        Shop = {{ sql = 'select value as shop, 21 * value as city from range(5000)', key = ['shop'] }}
        Day = {{ sql = 'select value as day from range(4000)', key = ['day'] }}
        Stock = {{ cross = ['Shop', 'Day'], sql = 'select 1 as shop, 1 as day, 1 as units', fill = {{ units = 0 }} }}
        Sales = {{ sql = 'select value as sale, value as shop, value % 4000 as day from range(5000)', key = ['sale'] }}
        [train]
        epochs = 1
        finish = 0"
    );
    let model = "observe Sales\nparam City.level = City.size\nminimize Stock.units * (City.level - City.size)^2";
    let site = Site::of(&job, model, &FINGERPRINT);
    let _workers = [(); 2].map(|()| site.worker().args(["--memory", "256MiB"]).start());
    site.coordinator(2).run().succeeds();
    assert!(usage(&site, "rows_held").into_iter().all(|rows| rows < 20_000_000 + 2 * CITIES as u64 / 3));
    for kind in ["parameters", "state"] {
        let files = site.files(&format!("runs/{}/{kind}", site.manifest()["run"].as_str().unwrap()));
        let reader = ParquetRecordBatchReader::try_new(File::open(&files[0]).unwrap(), CITIES).unwrap();
        let [rows] = &Vec::from_iter(reader.map(Result::unwrap))[..] else { panic!() };
        let [cities, levels] = ["city", "level"].map(|name| cast(&rows[name], &DataType::Int64).unwrap());
        assert!(*cities.as_primitive() == Int64Array::from_iter_values((0..CITIES as i64).map(|size| 3 * size)));
        assert!(*levels.as_primitive() == Int64Array::from_iter_values(0..CITIES as i64));
    }
}

#[test]
fn a_jobs_sql_is_divided_with_its_files() {
    for sql in [
        "select line, customer, product, paid * income as paid, quantity from Raw join Customer using (customer) where quantity < 4",
        "select min(line) as line, customer, product % 3 as product, avg(paid) as paid, sum(quantity) as quantity from Raw group by 2, 3",
        "select line, customer, product, paid / avg(paid) over (partition by customer) as paid, quantity from Raw where random() < 0.9",
        "select line, customer, product, paid, quantity from Raw where paid > (select avg(paid) from Raw) or product not in (select nullif(quantity, 9) from Raw)",
        "select line, a.customer, a.product, a.paid + coalesce(b.paid, 0) as paid, a.quantity from Raw a left join (select * from Raw where quantity > 1) b using (line)",
    ] {
        let site = Site::warehouse();
        site.edit(
            "job.toml",
            "Lines = { path = \"${data}/lines\",",
            &format!("Raw = {{ path = '${{data}}/lines' }}\nLines = {{ sql = '{sql}',"),
        );
        let embedded = site.undisturbed();
        let (whole, _workers) = (usage(&site, "bytes_read")[0], site.workers(3));
        site.coordinator(3).run().succeeds();
        assert_eq!(site.manifest()["fingerprint"], embedded, "{sql}");
        let read = usage(&site, "bytes_read");
        assert!(
            read.iter().all(|&bytes| bytes < whole * 3 / 4) && read.iter().sum::<u64>() < whole * 5 / 4,
            "{read:?} of {whole}: {sql}"
        );
    }
}

#[test]
fn workers_that_cannot_reach_each_other_go_through_the_coordinator_and_it_says_so() {
    let site = Site::warehouse();
    // A port on one loopback address is not there on another.
    let other_host = site.address.split(':').next().unwrap();
    let _workers = [site.worker().arg("--no-listen").start(), site.worker().args(["--advertise", other_host]).start()];
    site.coordinator(2).run().says(&["cannot reach worker", "which is slower"]);
    site.assert_same_bits();
}

#[test]
fn under_tls_a_worker_opens_a_port_only_with_a_certificate() {
    let site = Site::warehouse();
    let host = site.address.split(':').next().unwrap();
    make_certificate(site.folder(), host);
    let worker =
        |flags: &[&str]| site.worker().current_dir(site.folder()).args(["--tls-ca", "cert.pem"]).args(flags).start();
    let certificate = ["--tls-cert", "cert.pem", "--tls-key", "key.pem"];
    let train = |workers| site.coordinator(workers).current_dir(site.folder()).args(certificate).run();
    let listen = format!("{host}:0");
    let _guarded = [(); 2].map(|()| worker(&[&certificate[..], &["--listen", &listen]].concat()));
    let run = train(2);
    assert!(!run.stderr.contains("cannot reach"), "{}", run.stderr);
    run.succeeds();
    let bare = worker(&[]);
    bare.wait_for("opening no port");
    train(3).says(&["which has no port"]);
    site.assert_same_bits();
    worker(&["--listen", &listen]).end().fails(2, &["--tls-cert"]);
}

/// The address of a way to `target`, and how many bytes have come back along it.
fn metered(target: String) -> (String, Arc<AtomicU64>) {
    let (listener, count) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicU64>::default());
    let (address, counter) = (listener.local_addr().unwrap().to_string(), count.clone());
    let pass = |mut from: TcpStream, mut to: TcpStream, count: Arc<AtomicU64>| {
        spawn(move || {
            let mut buffer = [0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                count.fetch_add(length as u64, Ordering::Relaxed);
                drop(to.write_all(&buffer[..length]));
            }
            to.shutdown(Shutdown::Write)
        })
    };
    spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(&target).unwrap();
            pass(near.try_clone().unwrap(), far.try_clone().unwrap(), Arc::default());
            pass(far, near, counter.clone());
        }
    });
    (address, count)
}

#[test]
fn four_workers_together_read_the_facts_from_s3_about_once() {
    const UPLOAD: &str = "
import boto3, os, pathlib
s3 = boto3.client('s3', endpoint_url=os.environ['AWS_ENDPOINT'])
for file in pathlib.Path('data').rglob('*.parquet'):
    s3.upload_file(str(file), 'bucket', str(file))";
    let (site, s3) = (Site::warehouse(), S3::start());
    python().args(["-c", UPLOAD]).current_dir(site.folder()).envs(s3.env()).run().succeeds();
    let used = |file: i64| {
        let metadata = ParquetMetaDataReader::new()
            .parse_and_finish(&File::open(site.path(&format!("data/lines/{file}.parquet"))).unwrap())
            .unwrap();
        let columns = metadata.row_groups().iter().flat_map(|group| group.columns());
        columns
            .filter(|column| column.column_descr().name() != "note")
            .map(|column| column.compressed_size())
            .sum::<i64>()
    };
    let facts = (0..FILES).map(used).sum::<i64>() as f64;
    fs::remove_dir_all(site.path("data")).unwrap();

    let (address, sent) = metered(s3.endpoint.replace("http://", ""));
    let _workers =
        [(); 4].map(|()| site.worker().envs(s3.env()).env("AWS_ENDPOINT", format!("http://{address}")).start());
    site.coordinator(4).args(["--set", "vars.data=s3://bucket/data"]).run().succeeds();
    site.assert_same_bits();
    // That counts the customers, every worker's footers and listings, and the headers of HTTP.
    let ratio = sent.load(Ordering::Relaxed) as f64 / facts;
    println!("the server sent {ratio:.2} times the used columns of the facts");
    assert!((1.0..1.5).contains(&ratio), "{ratio}");
}

#[test]
fn a_worker_that_cannot_spill_is_named_and_harms_no_run() {
    let site = Site::warehouse();
    site.embedded().run().succeeds();
    let published = site.manifest();
    let _workers =
        [site.worker().start(), site.worker().args(["--memory", "0B"]).env("TMPDIR", site.path("gone")).start()];
    site.coordinator(2).run().fails(1, &["cannot keep", "set TMPDIR"]);
    assert_eq!(site.manifest(), published);
}

#[test]
fn a_coordinator_refuses_more_parameters_than_its_memory_holds() {
    let site = Site::warehouse();
    site.edit("job.toml", "[train]", "Week = { sql = 'select value as week from range(100)', key = ['week'] }\nHabit = { cross = ['Customer', 'Week'] }\n[train]");
    site.edit("model.adsl", "penalize", "param Habit.lift = 0\nminimize sum(Habit.lift^2)\npenalize");
    let _workers = site.workers(1);
    site.coordinator(1)
        .args(["--memory", "256MiB"])
        .run()
        .fails(2, &["in the coordinator, 1717", "--memory is 256.0 MiB"]);
}
