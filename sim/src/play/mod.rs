//! Patterns played against an engine on virtual time, by the product's own driver.

mod flights;
mod readings;
mod users;
mod wire;

use std::time::Duration;

use futures_util::FutureExt;
use infercanary_model::{
    Calibration, Driver, Pattern, ServedModel,
    config::{Config, Target},
    run::Run,
};

use self::wire::VirtualWire;
pub use self::{users::Users, wire::World};
use crate::{Error, Profile};

/// A simulated server, and a canary that measures it.
pub struct Player {
    pub world: World,
    /// The canary. Its target is dedicated and has no name.
    pub driver: Driver,
}

impl Player {
    /// A freshly started server without users, and a canary that is calibrated to it.
    pub fn new(profile: Profile) -> Result<Self, Error> {
        let (name, context) = (Some(profile.served_model_name.clone()), Some(profile.context_length()));
        let url = "http://127.0.0.1".parse().map_err(Error::Setting)?;
        let target = Target { dedicated: true, ..Target::new("", url) };
        let mut driver = Driver::new(target, Vec::new(), Config::default().max_lag, String::new());
        driver.server.model =
            ServedModel { name, context, simulated: true, engine: "vllm".into(), listed: Vec::new() };
        let (world, more_words) = (World::new(profile)?, Calibration::more_words(context));
        driver.calibration = Calibration::fit(world.tokens(1), world.tokens(1 + more_words), more_words);
        Ok(Self { world, driver })
    }

    /// Lets time pass without canary traffic.
    pub fn wait(&mut self, time: Duration) {
        self.world.advance(self.world.now + time);
    }

    /// Plays one run. Its `ended` is virtual time.
    pub fn run(&mut self, pattern: &Pattern, seed: u32) -> Run {
        let pattern = &*self.driver.fitted(pattern);
        let wire = VirtualWire::new(&mut self.world, &self.driver, pattern, seed);
        self.driver.run(pattern, seed, wire, &mut |_| {}).now_or_never().expect("virtual time never waits")
    }
}
