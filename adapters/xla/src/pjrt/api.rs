//! Loading a plugin, calling it, and its errors and events.

use std::ffi::c_void;
use std::path::Path;

use feedline_core::{Error, Result};
use libloading::Library;
use parking_lot::Mutex;

use super::ffi::{self, Call, Handle, Table};

const MAJOR: i32 = 0;
const MIN_MINOR: i32 = 61;

pub(super) const HOW_TO_GET_ONE: &str = "\
    set PJRT_PLUGIN to a plugin's shared library: xla_cpu_pjrt.so from `pip install xla-cpu-pjrt`, \
    xla_cuda_plugin.so from `pip install \"jax[cuda12]\"`, or libtpu.so from `pip install libtpu`";

/// A plugin's table of functions. A plugin has threads of its own, so it is never unloaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Api(Handle);

impl Api {
    pub(super) fn load(path: &Path) -> Result<Self> {
        let no_plugin = |error: libloading::Error| {
            // The system's own words are the error's source.
            let cause = std::error::Error::source(&error).unwrap_or(&error);
            Error::new(format!("not a PJRT plugin that can be loaded: {cause}"))
                .cure(HOW_TO_GET_ONE)
        };
        // SAFETY: the user names the library as a PJRT plugin, whose entry point has this type.
        let api = unsafe {
            let library = Box::leak(Box::new(Library::new(path).map_err(no_plugin)?));
            let entry = library.get::<unsafe extern "C" fn() -> Handle>("GetPjrtApi");
            Self(entry.map_err(no_plugin)?())
        };
        api.check_version()?;

        static INITIALIZED: Mutex<Vec<Api>> = Mutex::new(Vec::new());
        let mut initialized = INITIALIZED.lock();
        if !initialized.contains(&api) {
            // SAFETY: the call has no argument.
            unsafe { api.call(ffi::PluginInitialize::default()) }?;
            initialized.push(api);
        }
        Ok(api)
    }

    fn check_version(self) -> Result<()> {
        if self.0.0.is_null() {
            return Err(Error::new("its GetPjrtApi returned nothing"));
        }
        let Table { major, minor, .. } = *self.table();
        if major == MAJOR && minor >= MIN_MINOR {
            return Ok(());
        }
        Err(Error::new(format!(
            "the plugin has version {major}.{minor} of the PJRT API, \
             and feedline needs {MAJOR}.{MIN_MINOR} or a later {MAJOR}.x"
        ))
        .cure("install another release of the plugin"))
    }

    pub(super) fn table(self) -> &'static Table {
        // SAFETY: every version's table starts this way, and lives as long as the library.
        unsafe { &*self.0.0.cast() }
    }

    /// The function that takes an `A` and returns an `R`, if the plugin has it.
    fn function<A: Call, R>(self) -> Option<unsafe extern "C" fn(*mut A) -> R> {
        let offset = size_of::<Table>() + A::INDEX * size_of::<usize>();
        let within = offset + size_of::<usize>() <= self.table().struct_size;
        // SAFETY: the place is within the table, and holds a function pointer or null.
        within.then(|| unsafe { self.0.0.byte_add(offset).cast::<Option<_>>().read() }).flatten()
    }

    /// Calls the function that takes `args`, and gives them back with its results.
    ///
    /// # Safety
    ///
    /// The handles must be live ones of this plugin, and the pointers valid as the function needs.
    pub(super) unsafe fn call<A: Call>(self, mut args: A) -> Result<A> {
        let function = self.function::<A, Handle>();
        let function =
            function.ok_or_else(|| Error::new(format!("the plugin lacks {}", A::NAME)))?;
        // SAFETY: the caller's promise. An error that is returned is ours to destroy.
        let error = unsafe { self.take_error(function(&raw mut args)) };
        error.map_or(Ok(args), |message| Err(Error::new(message).context(A::NAME)))
    }

    /// Destroys an error, unless it is null, and gives its message.
    unsafe fn take_error(self, error: Handle) -> Option<String> {
        if error.0.is_null() {
            return None;
        }
        let mut args = ffi::ErrorMessage { error, ..Default::default() };
        // SAFETY: the error is live, and its message is copied before it is destroyed.
        unsafe {
            self.function::<_, ()>().inspect(|describe| describe(&raw mut args));
            let message = ffi::text(args.message, args.message_size);
            let mut args = ffi::ErrorDestroy { error, ..Default::default() };
            self.function::<_, ()>().inspect(|destroy| destroy(&raw mut args));
            Some(message)
        }
    }
}

/// Something that the plugin will finish, or fail to.
#[derive(Debug)]
pub(super) struct Event {
    api: Api,
    event: Handle,
}

impl Event {
    /// # Safety
    ///
    /// `event` must be a live event of `api` that nothing else owns.
    pub(super) unsafe fn new(api: Api, event: Handle) -> Self {
        Self { api, event }
    }

    pub(super) fn is_ready(&self) -> Result<bool> {
        let args = ffi::EventIsReady { event: self.event, ..Default::default() };
        // SAFETY: the event is live.
        Ok(unsafe { self.api.call(args) }?.is_ready)
    }

    pub(super) fn wait(self) -> Result<()> {
        // SAFETY: the event is live, and no other thread has it.
        unsafe { self.api.call(ffi::EventAwait { event: self.event, ..Default::default() }) }
            .map(drop)
    }

    /// Drops `value` once the event has happened, on whichever thread sees that. If the plugin
    /// refuses to say when, the value is leaked.
    pub(super) fn hold<T: Send + 'static>(self, value: T) -> Result<()> {
        unsafe extern "C" fn release<T>(error: Handle, held: *mut c_void) {
            // SAFETY: this is called once, with the box made below and an error that is ours. A
            // failed transfer also shows in whatever uses its buffer.
            unsafe { Box::from_raw(held.cast::<(Api, T)>()).0.take_error(error) };
        }
        let args = ffi::EventOnReady {
            event: self.event,
            callback: Some(release::<T>),
            user_arg: Box::into_raw(Box::new((self.api, value))).cast(),
            ..Default::default()
        };
        // SAFETY: the event is live, and the callback outlasts its handle.
        unsafe { self.api.call(args) }.map(drop)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is ours, and this is its last use.
        _ = unsafe { self.api.call(ffi::EventDestroy { event: self.event, ..Default::default() }) };
    }
}
