//! Finds each observation's own rows of the downstream and lookup tables.

use adsl_core::star::{Class, PolyStar, TableId};
use rayon::prelude::*;

use super::StarScan;
use super::lists::{List, Lists};
use crate::tables::Tables;

impl Lists {
    pub fn new(star: &PolyStar, tables: &Tables) -> Self {
        let is_factor = |table: TableId| tables.is_loaded(table) && star.factors(star.axis(table)) == [table];
        let of_class =
            |class| star.catalog().ids().filter(move |&table| star.class(table) == class && is_factor(table));
        let mut lists =
            Self(of_class(Class::Downstream).map(|table| (table, List::downstream(star, tables, table))).collect());
        let scan = StarScan::of_observations(star, tables, &lists);
        let lookups: Vec<_> = of_class(Class::Lookup).map(|table| (table, List::lookup(&scan, table))).collect();
        lists.0.extend(lookups);
        lists
    }
}

impl List {
    fn downstream(star: &PolyStar, tables: &Tables, table: TableId) -> Self {
        let all = tables.split(&star.catalog().leaves(table), &Vec::from_iter(0..tables.rows(table) as u32));
        let owners = tables.follow(&star.relations.routes_from(table), &all, star.observed);
        let mut starts = vec![0; tables.rows(star.observed) + 1];
        owners.iter().for_each(|&owner| starts[owner as usize + 1] += 1);
        (1..starts.len()).for_each(|observation| starts[observation] += starts[observation - 1]);
        let (mut rows, mut next) = (vec![0; owners.len()], starts.clone());
        for (row, owner) in (0..).zip(owners) {
            rows[next[owner as usize]] = row;
            next[owner as usize] += 1;
        }
        Self::new(starts, rows)
    }

    fn lookup(scan: &StarScan, table: TableId) -> Self {
        let (carriers, observations): (_, Vec<u32>) = (scan.star.carriers(table), (0..scan.visits() as u32).collect());
        let referred = |observations: &[u32]| {
            let (window, mut lists) = (scan.window(observations), vec![Vec::new(); observations.len()]);
            for &carrier in &carriers {
                let axis = scan.star.axis(carrier);
                let rows = window.rows_at(table, axis);
                for (place, list) in lists.iter_mut().enumerate() {
                    list.extend(window.elements_of(place, axis).map(|element| rows[element]));
                    list.sort_unstable();
                    list.dedup();
                }
            }
            lists
        };
        let tiles =
            scan.tiles(&observations, 256, &Vec::from_iter(carriers.iter().map(|&carrier| scan.star.axis(carrier))));
        let lists: Vec<Vec<u32>> = tiles.into_par_iter().flat_map_iter(referred).collect();
        let ends = lists.iter().scan(0, |end, list| {
            *end += list.len();
            Some(*end)
        });
        Self::new([0].into_iter().chain(ends).collect(), lists.concat())
    }
}
