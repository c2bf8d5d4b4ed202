//! What an observation loads of each class of table, and which parameter rows it reaches, on `tests/shop`.

use crate::support::Trial;
use crate::training::ONE_STEP;

#[track_caller]
fn computes(model: &str) {
    Trial::shop(&format!("{model}; minimize 0")).train_with("epochs=0").holds();
}

/// A parameter that starts at 0 ends at minus its gradient, over the number of observations that reach it.
#[track_caller]
fn steps(model: &str) {
    Trial::shop(model).train_with(ONE_STEP).holds();
}

#[test]
fn outputs_cover_rows_that_no_observation_loads() {
    computes(
        r#"observe Items
           output Store.a = 2 * Store.size              # → 20 40 60
           output Region.b = 3                          # → 3 3
           output Week.c = cumsum(Week.week)            # → 1 3 6 16
           output Phase.d = sum(Week.week by Phase)     # → 4 12
           output Season.e = Phase.phase + (Family.family == "f2")   # → 0 1 1 2
           output f = sum(Customer.age * Orders.quantity)            # → 250 400 0
           output Customer.g = Customer.age + 1         # → 31 51 71"#,
    );
}

#[test]
fn downstream_tables_nest() {
    computes(
        "observe Store
         target Sales.units
         output a = sum(Lines.amount)                  # → 150 0 0
         output Items.b = sum(Lines.amount by Items)   # → 60 90 0
         output Lines.c = Lines.amount * Orders.quantity + Items.price + Store.size   # → 22 32 132 334 414
         output d = max(sum(Sales.units by Week))      # → 6 0 0
         output Sales.e = cumsum(Sales.units)          # → 1 3 6 12  16 16 16 16  0 0 0 0
         output f = sum(Moves.boxes)                   # → 10 0 5",
    );
}

#[test]
fn a_lookup_has_the_rows_that_downstream_rows_refer_to() {
    computes(
        "observe Items
         Customer.bought = sum(Orders.quantity by Customer)
         output Orders.a = Customer.bought            # → 5 2 5 8
         output b = count(Customer.bought)            # → 2 1 0
         output c = sum(Customer.age * Items.price)   # → 220 200 0",
    );
}

#[test]
fn a_table_that_is_also_read_directly_is_full() {
    computes(
        "observe Items
         output a = sum(Customer.age * Orders.quantity)   # → 250 400 0
         output b = sum(Customer.age)                     # → 150 150 150",
    );
}

#[test]
fn lookups_meet_in_a_table_that_the_model_does_not_name() {
    let tables = "
        Visit = { by = 'Stops', key = ['visit'] }
        Stops = { path = 'stops.csv', key = ['stop'] }
        Buys = { path = 'buys.csv' }
        Aisle = { by = 'Stops', key = ['aisle'] }
        Clerk = { by = 'Stops', key = ['clerk'] }";
    let model = "observe Visit; minimize 0
                 param Aisle.a = Aisle.aisle; param Clerk.c = Clerk.clerk
                 output spent = sum(Buys.price * Aisle.a * Clerk.c)   # → 400
                 output met = sum(Aisle.a * Clerk.c)                  # → 140";
    let rows = [("stops", "stop,visit,aisle,clerk 1,1,1,10 2,1,2,20 3,1,3,30"), ("buys", "stop,price 2,10")];
    Trial::new(tables, model).csv(&rows).train_with("epochs=0").holds();
}

#[test]
fn a_lookup_crossed_with_a_full_table_gives_each_row_a_vector() {
    computes(
        "observe Items
         Taste.t = Customer.age * Factor.factor
         Trait.t = Items.price + Factor.factor
         output Orders.a = sum(Taste.t * Trait.t by Orders)     # → 330 550 330 850
         output Orders.b = sum(Taste.t * Trait.t by Customer)   # → 330 550 330 850
         output Orders.c = sum(Taste.t * Trait.t * Orders.quantity by Orders)   # → 330 1100 1320 6800
         output Customer.d = sum(Taste.t by Customer)           # → 90 150 210",
    );
}

#[test]
fn a_cross_can_be_observed() {
    steps(
        "observe Sales
         target Sales.units
         param Items.p = 0    # → 3 2 0
         param Week.p = 0     # → 2.5 2 1.5 6
         param Season.p = 0   # → 2 4 2 0
         param Sales.p = 0    # → 1 2 3 6  4 0 0 0  0 0 0 0
         minimize -(Items.p + Week.p + Season.p + Sales.p) * Sales.units",
    );
}

#[test]
fn a_cross_is_downstream_where_it_takes_both_sides_to_tell_its_observation() {
    steps(
        "observe Season
         target Sales.units
         param Items.p = 0             # → 6 4 0
         param Sales.p = 0             # → 1 2 3 6  4 0 0 0  0 0 0 0
         output a = sum(Sales.units)   # → 4 8 4 0
         output b = count(Sales.week)  # → 4 4 2 2
         output Sales.c = cumsum(Items.price * Week.week)   # → 2 4 8 24  4 8 16 48  13 34 28 84
         minimize -(Items.p + Sales.p) * Sales.units",
    );
    let model = "observe Shelf; target Sales.units; minimize 0
                 output Shelf.a = sum(Sales.units)                # → 5 2 3 6  0 0 0 0  0 0 0 0
                 output Sales.b = Items.price / sum(Items.price * Sales.week) * Week.week * 6   # → 2 2 2 2  4 4 4 4  6 6 6 6";
    Trial::shop(model).set("tables.Shelf.cross=['Store', 'Week']").train_with("epochs=0").holds();
}

#[test]
fn a_table_without_a_key_is_ordered_by_all_its_columns_and_keeps_them() {
    let model = "observe Items; minimize 0; output Reviews.so_far = cumsum(Reviews.stars)   # → 3 6 11 2";
    let trial = Trial::shop(model).train_with("epochs=0");
    let schema = trial.holds().table("outputs/reviews").schema();
    assert!(schema.fields().iter().map(|field| field.name()).eq(["item", "stars", "note", "so_far"]));
    computes("observe Reviews; output a = Reviews.stars * Store.size   # → 30 30 50 20");
}

#[test]
fn references_name_the_columns_of_a_relation() {
    computes("observe Moves; output a = Moves.boxes * Store.size   # → 30 150 70");
    let tables = "A = { path = 'a.csv', key = ['id'] }
                  B = { path = 'b.csv', key = ['id'], references = { A = ['a'] } }";
    let trial = Trial::new(tables, "observe B; minimize 0; output y = A.x   # → 20 10");
    trial.csv(&[("a", "id,x 1,10 2,20"), ("b", "id,a 1,2 2,1")]).train_with("epochs=0").holds();
}

#[test]
fn text_keys_are_ordered_by_their_bytes_and_match_integers_as_text() {
    let tables = "A = { path = 'a.csv', key = ['a'] }\nB = { path = 'b.csv', key = ['b'] }";
    let trial = Trial::new(tables, "observe B; minimize 0; output y = A.x * B.n   # → 8 10 4 2 6");
    let rows = [("a", "a,x 007,1 7,2 NA,3"), ("b", "b,a,n b,7,1 B,7,2 é,7,3 10,7,4 9,7,5")];
    trial.csv(&rows).train_with("epochs=0").holds();
}

#[test]
fn an_observation_reaches_one_upstream_row() {
    steps(
        "observe Items
         param Items.p = 0    # → 2 4 5
         param Store.p = 0    # → 3 5 0
         param Region.p = 0   # → 3.666667 0
         param p = 0          # → 3.666667
         minimize -(Items.p + Store.p + Region.p + p) * Items.price",
    );
}

#[test]
fn an_observation_reaches_whole_vectors_and_full_tables() {
    steps(
        "observe Items
         target Sales.units
         param Season.p = 0   # → 4 8 4 0
         param Sales.p = 0    # → 1 2 3 6  4 0 0 0  0 0 0 0
         param Week.p = 0     # → 2.5 1 1.5 3
         minimize -(Season.p + Sales.p + Week.p) * Sales.units",
    );
}

#[test]
fn an_observation_reaches_a_lookup_row_once_however_often_it_refers_to_it() {
    steps(
        "observe Items
         param Orders.p = 0     # → 1 2 4 8
         param Customer.p = 0   # → 5 5 0
         param Taste.p = 0      # → 5 10 5 10 0 0
         minimize -(Orders.p + Customer.p) * Orders.quantity
         minimize -Taste.p * Factor.factor * Orders.quantity",
    );
}

#[test]
fn a_penalty_counts_once_for_each_row_that_is_loaded() {
    let model = "observe Items
                 param Store.p = 1      # → -4 -19 1
                 param Week.p = 1       # → 0.6666667 0.3333333 0 -2.333333
                 param Season.p = 1     # → 0.5 0.5 0 0
                 param Customer.p = 1   # → -59 -49 1
                 param p = 1            # → 0.3333333
                 minimize 0 * Orders.quantity
                 penalize Store.p * Store.size
                 penalize Week.p * Week.week
                 penalize Season.p
                 penalize Customer.p^2 * Customer.age
                 penalize p^2";
    let total = 3.0 * Trial::shop(model).train_with(ONE_STEP).train_with("precision=f64").holds().number("/loss/0");
    assert!((total - (30.0 + 16.0 + 4.0 + 80.0 + 1.0)).abs() < 1e-9);
    // Item c, the only one of store s2, is not trained on.
    steps(
        "observe Items; target Sales.units
         param Store.p = 1   # → -4 1 1
         penalize Store.p * Store.size",
    );
}
