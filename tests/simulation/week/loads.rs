//! The shapes of load that the weeks are run with. Nothing fails in them.

use std::f64::consts::TAU;

use fastrand::Rng;
use itertools::{Itertools, iproduct};
use jiff::SignedDuration;

use crate::script::Event;
use crate::world::workloads::{App, Controller};
use crate::{mins, secs};

const SERVICES: usize = 24;
/// How often the services' replicas are set.
const SCALED_EVERY: i64 = 10;
const MINUTES_A_DAY: i64 = 24 * 60;

#[derive(Clone, Copy, Debug)]
pub enum Load {
    /// Services follow the sun, each at its own hour and with some noise. A few rollouts and Jobs come between.
    DailyCurve,
    /// Services stand still, while Jobs and a queue's workers come and go in spikes.
    SpikyBatch,
    /// Services stand still, and are rolled out during working hours.
    Rollouts,
}

/// Each event comes this long after midnight.
pub type Events = Vec<(SignedDuration, Event)>;

impl Load {
    pub const ALL: [Self; 3] = [Self::DailyCurve, Self::SpikyBatch, Self::Rollouts];

    pub fn script(self, days: i64, rng: &mut Rng) -> (Vec<App>, Events) {
        let mut apps = (0..SERVICES).map(|index| service(index, rng)).collect_vec();
        let events = match self {
            Self::DailyCurve => {
                [curve(&mut apps, days, rng), rollouts(6, days, rng), jobs(&mut apps, 8, 4, days, rng)].concat()
            }
            Self::SpikyBatch => [jobs(&mut apps, 12, 30, days, rng), workers(&mut apps, days, rng)].concat(),
            Self::Rollouts => rollouts(16, days, rng),
        };
        apps.push(App { wanted: 1, ..App::new("agent", Controller::DaemonSet, 1, 250, 512, secs(3)) });
        (apps, events)
    }
}

fn app(name: String, controller: Controller, peak: usize, sizes: &[i64], rng: &mut Rng) -> App {
    let millicpus = *rng.choice(sizes).unwrap();
    let mib = millicpus * rng.choice([1, 2, 2, 4, 4, 8]).unwrap();
    App::new(name.leak(), controller, peak, millicpus, mib, secs(rng.i64(5..40)))
}

fn service(index: usize, rng: &mut Rng) -> App {
    let peak = [1, 2, 3, 6, 10, 16, 24, 40][index % 8];
    let app = app(format!("service{index}"), Controller::Deployment, peak, &[100, 250, 500, 1000, 2000, 4000], rng);
    App { wanted: peak, is_spread: peak > 1 && rng.u32(..4) == 0, ..app }
}

/// As a HorizontalPodAutoscaler does, this leaves a service alone while its load is within a tenth of its replicas.
fn curve(apps: &mut [App], days: i64, rng: &mut Rng) -> Events {
    let mut events = Vec::new();
    for (index, app) in apps.iter_mut().enumerate().filter(|(_, app)| app.peak > 3) {
        let (phase, peak, offset) = (0.24 * (rng.f64() - 0.5), app.peak as f64, secs(rng.i64(0..60 * SCALED_EVERY)));
        let mut load_at = |minute: i64| {
            let sun = (1.0 - (TAU * (minute as f64 / MINUTES_A_DAY as f64 + phase)).cos()) / 2.0;
            peak * (0.35 + 0.65 * sun) * (0.95 + 0.1 * rng.f64())
        };
        app.wanted = load_at(0).ceil() as usize;
        let mut replicas = app.wanted;
        for minute in (1..days * MINUTES_A_DAY / SCALED_EVERY).map(|step| step * SCALED_EVERY) {
            let load = load_at(minute);
            if (load / replicas as f64 - 1.0).abs() > 0.1 && load.ceil() as usize != replicas {
                replicas = load.ceil() as usize;
                events.push((mins(minute) + offset, Event::Scale { app: index, replicas }));
            }
        }
    }
    events
}

fn rollouts(per_day: usize, days: i64, rng: &mut Rng) -> Events {
    let rollout = |(day, _)| {
        (mins(day * MINUTES_A_DAY + rng.i64(9 * 60..18 * 60)), Event::RollOut { app: rng.usize(..SERVICES) })
    };
    iproduct!(0..days, 0..per_day).map(rollout).collect()
}

/// Each of a day's Jobs runs once a day, at another time and with up to `most` pods.
fn jobs(apps: &mut Vec<App>, per_day: usize, most: usize, days: i64, rng: &mut Rng) -> Events {
    let first = apps.len();
    for index in 0..per_day {
        let shortest = 60 * rng.i64(5..60);
        let job = app(format!("job{index}"), Controller::Job, most, &[500, 1000, 2000, 4000, 8000], rng);
        apps.push(App { runs_for: shortest..shortest * 3 / 2, ..job });
    }
    let start = |(day, app)| {
        (mins(day * MINUTES_A_DAY + rng.i64(30..MINUTES_A_DAY)), Event::Scale { app, replicas: rng.usize(1..=most) })
    };
    iproduct!(0..days, first..apps.len()).map(start).collect()
}

/// A Deployment that is scaled out whenever its queue fills, and back in steps as that empties.
fn workers(apps: &mut Vec<App>, days: i64, rng: &mut Rng) -> Events {
    let (index, mut minute, mut events) = (apps.len(), 0, Vec::new());
    apps.push(App { wanted: 2, ..app("worker".into(), Controller::Deployment, 60, &[1000], rng) });
    while minute < days * MINUTES_A_DAY {
        minute += rng.i64(60..300);
        let most = rng.usize(20..=60);
        for replicas in [most, most / 2, most / 4, 2] {
            events.push((mins(minute), Event::Scale { app: index, replicas }));
            minute += rng.i64(5..25);
        }
    }
    events
}
