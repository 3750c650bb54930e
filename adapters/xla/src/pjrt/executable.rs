//! Compiling and executing, with no regard for types and shardings.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use feedline_core::mesh::Device;
use feedline_core::{Error, Fingerprint, Result};
use parking_lot::Mutex;
use prost::Message;

use super::api::Event;
use super::ffi::{self, Handle};
use super::{Buffer, Client};

/// XLA's `CompileOptionsProto`.
#[derive(Message)]
struct CompileOptions {
    #[prost(message, required, tag = "3")]
    build: BuildOptions,
}

#[derive(Message)]
struct BuildOptions {
    #[prost(int64, tag = "1")]
    device_ordinal: i64,
    #[prost(int64, tag = "4")]
    replicas: i64,
    #[prost(uint64, tag = "5")]
    partitions: u64,
    #[prost(bool, tag = "6")]
    spmd: bool,
    #[prost(message, required, tag = "9")]
    assignment: Assignment,
    #[prost(bool, tag = "19")]
    shardy: bool,
}

#[derive(Message)]
struct Assignment {
    #[prost(int32, tag = "1")]
    replicas: i32,
    #[prost(uint64, tag = "2")]
    partitions: u64,
    #[prost(message, repeated, tag = "3")]
    devices: Vec<Replicas>,
}

#[derive(Message)]
struct Replicas {
    #[prost(uint64, repeated, tag = "1")]
    ids: Vec<u64>,
}

/// One replica, with a partition on each device in turn.
fn options(devices: &[Device]) -> Vec<u8> {
    let partitions = devices.len() as u64;
    let devices = devices.iter().map(|device| Replicas { ids: vec![device.id as u64] }).collect();
    let assignment = Assignment { replicas: 1, partitions, devices };
    let build = BuildOptions {
        device_ordinal: -1,
        replicas: 1,
        partitions,
        spmd: true,
        assignment,
        shardy: true,
    };
    CompileOptions { build }.encode_to_vec()
}

/// The same on each host. It differs for each compilation in a process, because the CPU plugin
/// joins the collectives of all runs that have one id.
fn first_launch(code: &[u8]) -> u32 {
    static COMPILATIONS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
    let hash = Fingerprint::new().bytes(code).finish();
    let count = *COMPILATIONS.lock().entry(hash).and_modify(|count| *count += 1).or_default();
    Fingerprint::new().word(hash).word(count).finish() as u32
}

#[derive(Debug)]
pub(crate) struct Executable {
    pub(crate) client: Client,
    executable: Handle,
    /// This host's devices, in the order in which the plugin takes and gives their buffers.
    devices: Vec<Device>,
    pub(crate) outputs: usize,
    /// Counts runs from a hash of the code, so that a plugin can tell when hosts start different ones.
    launches: AtomicU32,
}

impl Executable {
    pub(crate) fn compile(client: &Client, code: &[u8], devices: &[Device]) -> Result<Self> {
        let (api, options, format) = (client.0.api, options(devices), "mlir");
        let program = ffi::Code {
            code: code.as_ptr(),
            code_size: code.len(),
            format: format.as_ptr(),
            format_size: format.len(),
            ..Default::default()
        };
        let args = ffi::ClientCompile {
            client: client.0.client,
            program: &raw const program,
            compile_options: options.as_ptr(),
            compile_options_size: options.len(),
            ..Default::default()
        };
        // SAFETY: the code and the options outlive the call.
        let executable = unsafe { api.call(args) }?.executable;
        let launches = first_launch(code).into();
        let mut this =
            Self { client: client.clone(), executable, devices: Vec::new(), outputs: 0, launches };

        // SAFETY: the executable is live, and owns the list.
        let handles = unsafe {
            let own = api.call(ffi::LoadedDevices { executable, ..Default::default() })?;
            ffi::list(own.addressable_devices, own.num_addressable_devices)
        };
        let device = |handle| Some(client.0.devices.iter().find(|own| own.1 == handle)?.0);
        let devices = handles.iter().copied().map(device).collect::<Option<_>>();
        this.devices = devices.ok_or_else(|| Error::new("the plugin chose an unknown device"))?;

        // SAFETY: the inner executable is ours to destroy, after its one use.
        this.outputs = unsafe {
            let args =
                ffi::LoadedExecutable { loaded_executable: executable, ..Default::default() };
            let executable = api.call(args)?.executable;
            let outputs = api.call(ffi::ExecutableOutputs { executable, ..Default::default() });
            api.call(ffi::ExecutableDestroy { executable, ..Default::default() })?;
            outputs?.num_outputs
        };
        Ok(this)
    }

    /// Starts a run on the buffers of this client that `arguments` gives for each of this host's
    /// devices. Returns each device with its outputs.
    pub(crate) fn execute<'a>(
        &self,
        arguments: impl Fn(Device) -> Result<Vec<&'a Buffer>>,
    ) -> Result<Vec<(Device, Vec<Buffer>)>> {
        let handles = |device| Ok(arguments(device)?.iter().map(|one| one.buffer).collect());
        let inputs: Vec<Vec<Handle>> =
            self.devices.iter().copied().map(handles).collect::<Result<_>>()?;
        let mut outputs = vec![vec![Handle::default(); self.outputs]; self.devices.len()];
        let mut events = vec![Handle::default(); self.devices.len()];
        let input_lists: Vec<_> = inputs.iter().map(|list| list.as_ptr()).collect();
        let output_lists: Vec<_> = outputs.iter_mut().map(|list| list.as_mut_ptr()).collect();
        // To PJRT, 0 is no id.
        let launch_id = (self.launches.fetch_add(1, Relaxed) % i32::MAX as u32) as i32 + 1;
        let mut options = ffi::ExecuteOptions { launch_id, ..Default::default() };
        let args = ffi::Execute {
            executable: self.executable,
            options: &raw mut options,
            argument_lists: input_lists.as_ptr(),
            num_devices: self.devices.len(),
            num_args: inputs.iter().map(Vec::len).min().unwrap_or(0),
            output_lists: output_lists.as_ptr(),
            device_complete_events: events.as_mut_ptr(),
            ..Default::default()
        };
        let api = self.client.0.api;
        // SAFETY: the lists have the lengths given, and the buffers are borrowed until this returns.
        // On success each event and each output is a new one that is ours.
        unsafe {
            self.client.0.queue.launch(|| {
                api.call(args)?;
                Ok(events.iter().map(|&event| Event::new(api, event)).collect())
            })?;
            let own =
                |list: Vec<_>| list.iter().map(|&one| Buffer::new(&self.client, one)).collect();
            Ok(self.devices.iter().copied().zip(outputs.into_iter().map(own)).collect())
        }
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // A run may still be using the code. Its failure stays in the queue, to be reported.
        _ = self.client.0.queue.marker().wait();
        let args = ffi::LoadedDestroy { executable: self.executable, ..Default::default() };
        // SAFETY: the executable is ours, and this is its last use.
        _ = unsafe { self.client.0.api.call(args) };
    }
}
