//! A plugin's client, and its devices.

use std::sync::{Arc, OnceLock};

use feedline_core::mesh::Device;
use feedline_core::{Error, Result};
use feedline_monitor::{Barrier, Wait};

use super::api::Api;
use super::callbacks;
use super::ffi::{self, Handle};
use super::queue::Queue;
use super::staging::Staging;
use crate::rendezvous::{Membership, Rendezvous};

/// The devices of a PJRT plugin. Clones share them, and so does every array and program.
///
/// It is also a monitor's [`Barrier`], whose marker is the end of every run started so far, on all
/// of this host's devices.
///
/// Chrome traces show the spans `transfer`, `launch` and `wait for devices`.
#[derive(Clone, derive_more::Debug)]
#[debug("Client({}, {} devices)", self.0.platform, self.0.devices.len())]
pub struct Client(pub(super) Arc<Inner>);

pub(super) struct Inner {
    pub(super) api: Api,
    pub(super) client: Handle,
    pub(super) queue: Queue,
    pub(super) devices: Vec<(Device, Handle)>,
    /// Only for CPU devices.
    pub(super) staging: Option<Staging>,
    platform: String,
    host: usize,
    pub(super) membership: OnceLock<Membership>,
    /// Kept alive because the plugin's callbacks point to it.
    _rendezvous: Option<Arc<Rendezvous>>,
}

impl Client {
    /// # Safety
    ///
    /// The names and values that `options` point to must be live.
    pub(super) unsafe fn create(
        api: Api,
        options: &[ffi::NamedValue],
        rendezvous: Option<Arc<Rendezvous>>,
        in_flight: usize,
    ) -> Result<Self> {
        let args = ffi::ClientCreate {
            create_options: options.as_ptr(),
            num_options: options.len(),
            ..rendezvous.as_deref().map(callbacks::over).unwrap_or_default()
        };
        // SAFETY: the options outlive the call, and the rendezvous outlives the client.
        let client = unsafe { api.call(args) }?.client;
        // If describing it fails, dropping `inner` destroys the plugin's client.
        let mut inner = Inner {
            api,
            client,
            queue: Queue::new(in_flight),
            devices: Vec::new(),
            staging: None,
            platform: String::new(),
            host: 0,
            membership: OnceLock::new(),
            _rendezvous: rendezvous,
        };
        inner.describe()?;
        inner.staging = (inner.platform == "cpu").then(Staging::new);
        Ok(Self(Arc::new(inner)))
    }

    /// The plugin's name for its devices, such as `cpu`, `cuda` or `tpu`.
    pub fn platform(&self) -> &str {
        &self.0.platform
    }

    /// The newest version of StableHLO that the plugin reads, such as `1.13.3`, if it says.
    pub fn stablehlo_version(&self) -> Option<String> {
        // SAFETY: the attributes live as long as the library, and a list's type says what it holds.
        let numbers = unsafe {
            let all = self.0.api.call(ffi::PluginAttributes::default()).ok()?;
            let version = ffi::list(all.attributes, all.num_attributes).iter().find(|it| {
                it.r#type == 2 && ffi::list(it.name, it.name_size) == b"stablehlo_current_version"
            })?;
            ffi::list(version.int64_value.pointer.cast::<i64>(), version.value_size)
        };
        Some(numbers.iter().map(i64::to_string).collect::<Vec<_>>().join("."))
    }

    /// The devices of every process of the job.
    pub fn devices(&self) -> Vec<Device> {
        self.0.devices.iter().map(|device| device.0).collect()
    }

    /// This process's index.
    pub fn host(&self) -> usize {
        self.0.host
    }

    /// Waits until every run started so far has ended, and gives the error of one that failed.
    pub fn wait(&self) -> Result<()> {
        self.0.queue.drain()
    }

    /// The handle of a device that this host can address.
    pub(super) fn local(&self, device: Device) -> Result<Handle> {
        let wanted = device.on_host(self.0.host);
        let found = self.0.devices.iter().find(|own| own.0 == wanted);
        found.map(|own| own.1).ok_or_else(|| crate::runtime::no_such_device(device))
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Inner {
    fn describe(&mut self) -> Result<()> {
        let (api, client) = (self.api, self.client);
        let index = |number: i32| usize::try_from(number).map_err(Error::other);
        // SAFETY: the client is live, and owns the name, the devices and their descriptions.
        unsafe {
            let name = api.call(ffi::ClientPlatformName { client, ..Default::default() })?;
            self.platform = ffi::text(name.platform_name, name.platform_name_size);
            let own = api.call(ffi::ClientProcessIndex { client, ..Default::default() })?;
            self.host = index(own.process_index)?;
            let all = api.call(ffi::ClientDevices { client, ..Default::default() })?;
            for &device in ffi::list(all.devices, all.num_devices) {
                let ffi::DeviceDescription { device_description, .. } =
                    api.call(ffi::DeviceDescription { device, ..Default::default() })?;
                let id = ffi::DescriptionId { device_description, ..Default::default() };
                let host =
                    ffi::DescriptionProcessIndex { device_description, ..Default::default() };
                let (id, host) = (index(api.call(id)?.id)?, index(api.call(host)?.process_index)?);
                self.devices.push((Device::new(id).on_host(host), device));
            }
        }
        Ok(())
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        // This waits for every event, including those that markers hold. A failed run can no
        // longer be reported.
        _ = self.queue.drain();
        if let Some(membership) = self.membership.take() {
            membership.leave();
        }
        let args = ffi::ClientDestroy { client: self.client, ..Default::default() };
        // SAFETY: each buffer and executable holds the client, so none is left.
        _ = unsafe { self.api.call(args) };
    }
}

impl Barrier for Client {
    fn enqueue(&self) -> Result<Wait> {
        let marker = self.0.queue.marker();
        Ok(Box::new(move || marker.wait()))
    }
}
