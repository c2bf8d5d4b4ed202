use arrow::array::AsArray;
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;
use datafusion::prelude::SessionContext;

async fn rows(sql: &str) -> Result<Vec<Vec<Option<f64>>>> {
    let context = SessionContext::new();
    super::register(&context);
    let batches = context.sql(sql).await?.collect().await?;
    let batch = concat_batches(batches[0].schema_ref(), &batches)?;
    let columns: Vec<_> = batch.columns().iter().map(|column| cast(column, &DataType::Float64).unwrap()).collect();
    let row =
        |row| columns.iter().map(|column| column.as_primitive::<Float64Type>().iter().nth(row).unwrap()).collect();
    Ok((0..batch.num_rows()).map(row).collect())
}

/// Asserts that each pair of expressions agrees on every row of `table`, NULLs included.
async fn assert_agree(table: &str, pairs: &[(&str, &str)], tolerance: f64) {
    for (got, want) in pairs {
        for row in rows(&format!("select {got} as got, {want} as want from {table}")).await.unwrap() {
            let agree = match row[..] {
                [Some(got), Some(want)] => got == want || (got - want).abs() <= tolerance * want.abs().max(1.0),
                _ => row[0] == row[1],
            };
            assert!(agree, "{got} against {want}: {row:?}");
        }
    }
}

const POINTS: &str = "(values (0.3, 0.7), (-0.6, 1.9), (0.85, -0.4), (-0.2, -2.5)) t(x, y)";

#[tokio::test]
async fn every_function_agrees_with_finite_differences() {
    let unary = "abs signum cbrt exp degrees radians sin cos tan cot asin acos atan sinh cosh tanh asinh atanh";
    let positive = "sqrt ln log log2 log10 acosh";
    let others = "@ * y - @ / y + y / @; -@; power(@, 3); pow(@ + 1, y); power(2, @); log(@ + 2, 7.0); log(3.0, @ + 1); \
                  atan2(@, y); atan2(y, @); greatest(@, y, 0); least(@, y); coalesce(@, y); ifnull(@, y); nullif(@, y)";
    let bodies = (unary.split(' ').map(|name| format!("{name}(@)")))
        .chain(positive.split(' ').map(|name| format!("{name}(@ + 2)")))
        .chain(others.split("; ").map(str::to_owned));
    for body in bodies {
        // The factor makes the function's value count, as well as its slope.
        let at = |x: &str| format!("(@ * ({body}))").replace('@', x);
        let difference = format!("({} - {}) / 2e-6", at("(x + 1e-6)"), at("(x - 1e-6)"));
        assert_agree(POINTS, &[(&format!("derivative({}, x)", at("x")), &difference)], 1e-7).await;
    }
}

#[tokio::test]
async fn derivatives_nest_to_any_order() {
    let twelfth = (0..12).fold("x * exp(x)".to_owned(), |inner, _| format!("derivative({inner}, x)"));
    let pairs = [
        ("derivative(derivative(sin(x * y), x), y)", "cos(x * y) - x * y * sin(x * y)"),
        ("derivative(x * derivative(x + y, y), x)", "1"),
        ("derivative(gradient(x * x * y, x, y)['x'], x)", "2 * y"),
        ("gradient(derivative(power(x, 3) * y, x), x, y)['y']", "3 * x * x"),
        (
            "derivative(case when derivative(x * x, x) > 0 then x else 2 * x end, x)",
            "case when x > 0 then 1 else 2 end",
        ),
        (&twelfth, "(x + 12) * exp(x)"),
    ];
    assert_agree(POINTS, &pairs, 1e-12).await;
}

#[tokio::test]
async fn a_branch_that_is_not_taken_adds_nothing() {
    let table = "(values (4.0, '2', 3.0), (0.0, 'none', null), (-1.0, 'none', null)) t(x, text, y)";
    let pairs = [
        ("derivative(case when x > 0 then sqrt(x) * y + ln(x) else -x end, x)", "case when x > 0 then 1 else -1 end"),
        ("derivative(case text when 'none' then x else x * text::double end, x)", "case when x > 0 then 2 else 1 end"),
        (
            "derivative(case when x > 0 then case when text::int > 1 then 5 * x end else x end, x)",
            "case when x > 0 then 5 else 1 end",
        ),
        ("derivative(x * (x > 0)::int, x)", "(x > 0)::int"),
    ];
    assert_agree(table, &pairs, 0.0).await;
}

#[tokio::test]
async fn null_gives_null() {
    let table = "(values (2.0, 3.0), (null, 3.0), (2.0, null)) t(x, y)";
    let pairs = [
        ("derivative(x + y, x)", "1 + 0 * x * y"),
        ("derivative(y, x)", "0 * x * y"),
        ("derivative(x + null, x)", "null"),
        ("derivative(x * coalesce(y, 7), x)", "coalesce(y, 7) + 0 * x"),
        ("derivative(case when y > 0 then x end, x)", "1 + 0 * x * y"),
        ("gradient(x * x, x, y)['x']", "2 * x"),
        ("derivative(derivative(x, y), x)", "0 * x * y"),
    ];
    assert_agree(table, &pairs, 0.0).await;
}

#[tokio::test]
async fn every_numeric_type_is_differentiated_in_f64() {
    let table = "(select value::int as i, (value / 8.0)::float as f, value::decimal(9, 2) as d from range(1, 600))";
    let pairs = [
        ("derivative(i * i / 4, i)", "i / 2.0"),
        ("derivative(exp(-f) * i, f)", "-exp(-f::double) * i"),
        ("derivative(d * d + i, d)", "2 * i"),
        ("derivative(power(i, 2) * (i % 1 + 1 > 0)::int, i)", "2 * i"),
    ];
    assert_agree(table, &pairs, 1e-14).await;
}

#[tokio::test]
async fn a_variable_stays_one_when_its_value_is_a_constant() {
    let sql =
        "select derivative(x * x * y, x), derivative(power(0.0, y), y) from (select 3.0 as x, 2.0 as y) where x = 3";
    assert_eq!(rows(sql).await.unwrap(), [[Some(12.0), Some(0.0)]]);
}

#[tokio::test]
async fn calls_work_in_every_clause() {
    let sql = "select sum(derivative(x * y, x)), max(derivative(x * y, y)), (select derivative(z * z, z) from (select 4 z))
               from (values (1, 2), (3, 4), (5, 6)) t(x, y) join (values (2), (6), (10)) u(k) on derivative(x * x, x) = k
               where derivative(x * y, y) > 1 having sum(derivative(y, y)) = 2 order by min(derivative(x, x))";
    assert_eq!(rows(sql).await.unwrap(), [[Some(10.0), Some(5.0), Some(8.0)]]);
}

#[tokio::test]
async fn derivatives_of_one_expression_share_a_pass() {
    for query in [
        "select avg(derivative(sin(x * y), x)), avg(derivative(sin(x * y), y)) from @",
        "select avg(g['x']), avg(g['y']) from (select gradient(sin(x * y), x, y) as g from @)",
    ] {
        let context = SessionContext::new();
        super::register(&context);
        let plan = context.sql(&query.replace('@', POINTS)).await.unwrap().into_optimized_plan().unwrap();
        let plan = plan.display_indent().to_string();
        assert_eq!(plan.matches("adsl_adjoint").count(), 1, "{plan}");
    }
}

#[tokio::test]
async fn what_cannot_be_differentiated_is_named() {
    for (call, reason) in [
        ("derivative(floor(x), x)", "the function `floor` has no derivative"),
        ("derivative(2.5 * length(x::text), x)", "the function `character_length` has no derivative"),
        ("derivative(x % 2, x)", "the operator `%` has no derivative"),
        ("derivative(x::int, x)", "the cast to Int32 has no derivative"),
        ("derivative((select max(z) from (select 1.0 z) where z = x), x)", "has no derivative"),
        ("derivative(x, x + 1)", "is not a column"),
        ("derivative(x, x, y)", "takes a numeric expression and a numeric column"),
        ("gradient(x)", "one or more numeric columns"),
        ("gradient(x, y, y)", "two fields named `y`"),
        ("derivative(x > 0, x)", "is Boolean"),
        ("derivative(sum(x * x) over (), x)", "cannot differentiate through"),
    ] {
        let error = rows(&format!("select {call} from {POINTS}")).await.unwrap_err().to_string();
        assert!(error.contains(reason), "{call}: {error}");
    }
    let grouped = rows(&format!("select derivative(sum(x * y), x) from {POINTS} group by x")).await;
    assert!(grouped.unwrap_err().to_string().contains("cannot differentiate through `sum("));
    assert_agree(POINTS, &[("derivative(x * floor(y), x)", "floor(y)")], 0.0).await;
}
