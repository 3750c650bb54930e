//! The settings of a client.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use feedline_core::{Error, Result};

use super::api::{Api, HOW_TO_GET_ONE};
use super::option::{OptionValue, Typed};
use super::queue::MAX_IN_FLIGHT;
use super::{Client, vendor};
use crate::rendezvous::{Membership, Rendezvous};

const CPU_DEVICES: &str = "cpu_device_count";
/// The CPU plugin starts a thread for each device.
const MAX_CPU_DEVICES: i128 = 1024;

/// The settings of a [`Client`].
#[derive(Debug)]
#[must_use]
pub struct ClientBuilder {
    plugin: Option<PathBuf>,
    options: BTreeMap<String, OptionValue>,
    cpu_devices: Option<usize>,
    in_flight: usize,
    rendezvous: Option<Rendezvous>,
}

impl Client {
    /// The settings of a new client.
    pub fn builder() -> ClientBuilder {
        ClientBuilder {
            plugin: None,
            options: BTreeMap::new(),
            cpu_devices: None,
            in_flight: 4,
            rendezvous: None,
        }
    }
}

impl ClientBuilder {
    /// The plugin's shared library. The default is the one that `PJRT_PLUGIN` names, and no other
    /// place is searched. The binding follows version 0.81 of the PJRT C API.
    ///
    /// A plugin's kind is told by its file's name, which must have `cuda`, `rocm` or `gpu` in it, or
    /// `tpu`. With a rendezvous, all but `libtpu` get the options `node_id` and `num_nodes`.
    pub fn plugin(self, path: impl Into<PathBuf>) -> Self {
        Self { plugin: Some(path.into()), ..self }
    }

    /// How many devices the CPU plugin makes of the host. It has no effect on another plugin.
    pub fn cpu_devices(self, devices: usize) -> Self {
        Self { cpu_devices: Some(devices), ..self }
    }

    /// An option of the plugin's own, such as CUDA's `memory_fraction`.
    pub fn option(mut self, name: &str, value: impl Into<OptionValue>) -> Self {
        self.options.insert(name.into(), value.into());
        self
    }

    /// The most runs, of all this client's programs, that may be unfinished at once: from 1 to 16,
    /// and by default 4. [`Program::run`](crate::Program::run) waits for the oldest. The bound
    /// limits the memory that queued steps hold, and the CPU plugin's collectives deadlock at 33.
    pub fn in_flight(self, runs: usize) -> Self {
        Self { in_flight: runs, ..self }
    }

    /// Joins the other processes of a job, whose devices the client then lists too. If one of them
    /// dies, this process exits with code 1, since its collectives would wait for ever. A plugin
    /// that does not join all the processes is an error.
    pub fn rendezvous(self, rendezvous: Rendezvous) -> Self {
        Self { rendezvous: Some(rendezvous), ..self }
    }

    /// Loads the plugin and starts its client. With a rendezvous, it waits for the other processes.
    pub fn build(mut self) -> Result<Client> {
        self.check()?;
        let named = || std::env::var_os("PJRT_PLUGIN").filter(|path| !path.is_empty());
        let path = self.plugin.take().or_else(|| named().map(PathBuf::from));
        let path =
            path.ok_or_else(|| Error::new("no PJRT plugin is named").cure(HOW_TO_GET_ONE))?;
        Api::load(&path)
            .and_then(|api| self.start(api, &path))
            .map_err(|error| error.context(path.display()))
    }

    fn check(&self) -> Result<()> {
        if !(1..=MAX_IN_FLIGHT).contains(&self.in_flight) {
            let runs = self.in_flight;
            return Err(Error::new(format!(
                "from 1 to {MAX_IN_FLIGHT} runs may be in flight, not {runs}"
            )));
        }
        // The CPU plugin aborts the process if this option has another type.
        let option = match self.options.get(CPU_DEVICES) {
            None => None,
            Some(&OptionValue(Typed::Integer(devices))) => Some(i128::from(devices)),
            Some(_) => {
                return Err(Error::new(format!("the option {CPU_DEVICES} must be an integer")));
            }
        };
        let mut counts = self.cpu_devices.map(|devices| devices as i128).into_iter().chain(option);
        if let Some(devices) = counts.find(|devices| !(1..=MAX_CPU_DEVICES).contains(devices)) {
            return Err(Error::new(format!(
                "there can be from 1 to {MAX_CPU_DEVICES} CPU devices, not {devices}"
            )));
        }
        Ok(())
    }

    fn start(mut self, api: Api, path: &Path) -> Result<Client> {
        let rendezvous = self.rendezvous.map(Arc::new);
        let world = rendezvous.as_ref().map(|rendezvous| &rendezvous.world);
        for (name, value) in vendor::options(path, world, |name| std::env::var(name).ok()) {
            self.options.entry(name.into()).or_insert(value);
        }
        let membership = rendezvous.clone().map(|it| Membership::join(it, exit)).transpose()?;
        let create = |options: &BTreeMap<String, OptionValue>| {
            let named: Vec<_> = options.iter().map(|(name, value)| value.named(name)).collect();
            // SAFETY: `named` points into `options`, which is borrowed.
            unsafe { Client::create(api, &named, rendezvous.clone(), self.in_flight) }
        };
        let mut client = create(&self.options)?;
        // Other plugins refuse this option, and the platform is known only once a client exists.
        if let Some(devices) = self.cpu_devices.filter(|_| client.platform() == "cpu") {
            self.options.insert(CPU_DEVICES.into(), (devices as i64).into());
            client = create(&self.options)?;
        }
        if let Some(membership) = membership {
            client.0.membership.get_or_init(|| membership);
        }
        let hosts = crate::Mesh::line("devices", client.devices())?.hosts().len();
        match world.map(|world| world.ranks()) {
            Some(ranks) if ranks != hosts => Err(Error::new(format!(
                "the job has {ranks} processes, but the plugin sees the devices of {hosts}"
            ))
            .cure("use a plugin that can join processes, which the CPU plugin cannot")),
            _ => Ok(client),
        }
    }
}

fn exit(loss: Error) {
    _ = writeln!(std::io::stderr(), "error: the job cannot go on: {loss}");
    // SAFETY: it takes any code. `exit` would run the plugin's destructors, which wait for its devices.
    unsafe { libc::_exit(1) }
}
