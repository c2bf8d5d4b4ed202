//! `bench/taxi`, trip by trip.

use std::path::Path;

use arrow::array::AsArray;
use arrow::datatypes::{Float32Type, UInt32Type};
use foldhash::HashMap;

use super::Fused;
use super::adam::Table;
use super::data::{chunks, column};

const BATCH: usize = 1024;

pub struct Taxi {
    gamma: Table<1>,
    mu: Table<1>,
    bias: Table<1>,
    trips: Vec<Trip>,
}

struct Trip {
    taxi: u16,
    payment: u16,
    miles: f32,
    tip: f32,
}

impl Fused for Taxi {
    fn load(folder: &Path, order: &[u32]) -> Self {
        let (mut methods, mut payments) = (HashMap::<String, u32>::default(), Vec::new());
        for chunk in chunks(folder, "trips", "payment") {
            for method in chunk.as_string::<i32>().iter().flatten() {
                let next = methods.len() as u32;
                payments.push(*methods.entry(method.to_owned()).or_insert(next));
            }
        }
        let taxis = column::<UInt32Type>(folder, "trips", "taxi");
        let [miles, tips] = ["miles", "tip"].map(|name| column::<Float32Type>(folder, "trips", name));
        let trip = |at: usize| Trip {
            taxi: taxis[at].try_into().unwrap(),
            payment: payments[at].try_into().unwrap(),
            miles: miles[at],
            tip: tips[at],
        };
        Self {
            gamma: Table::new(&taxis, 1.0, f32::MIN),
            mu: Table::new(&payments, 1.0, f32::MIN),
            bias: Table::new(&[0], 0.0, f32::MIN),
            trips: order.iter().map(|&row| trip(row as usize)).collect(),
        }
    }

    fn terms(&self) -> usize {
        self.trips.len()
    }

    #[inline(always)]
    fn epoch(&mut self) -> f64 {
        let mut loss = 0.0;
        for batch in self.trips.chunks(BATCH) {
            let (&[bias], mut squares, mut slopes) = (self.bias.get(0), 0.0, 0.0);
            for &Trip { taxi, payment, miles, tip } in batch {
                let (taxi, payment) = (taxi.into(), payment.into());
                let (&[gamma], &[mu]) = (self.gamma.get(taxi), self.mu.get(payment));
                let error = gamma * mu * miles + bias - tip;
                squares += error * error;
                slopes += 2.0 * error;
                self.gamma.add(taxi, [2.0 * error * miles * mu]);
                self.mu.add(payment, [2.0 * error * miles * gamma]);
            }
            loss += f64::from(squares);
            self.bias.add(0, [slopes / batch.len() as f32]);
            for table in [&mut self.gamma, &mut self.mu, &mut self.bias] {
                table.step();
            }
        }
        loss
    }
}
