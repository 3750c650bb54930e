//! The profiler extension, as `profiler_c_api.h` lays it out.

use std::path::PathBuf;

use feedline_core::{Error, Result};
use feedline_monitor::{Capture, Profiler};
use feedline_storage::file;
use prost::Message;

use super::Client;
use super::ffi::{self, Extension, Handle};

const PROFILER_EXTENSION: i32 = 1;

#[repr(C)]
struct ProfilerExtension {
    base: Extension,
    functions: *const Functions,
}

/// Each function takes a struct of its size and then its fields, with no `extension_start`.
#[derive(Debug)]
#[repr(C)]
struct Args<T> {
    struct_size: usize,
    fields: T,
}

type Function<T, R = Handle> = unsafe extern "C" fn(*mut Args<T>) -> R;

#[repr(C)]
struct Bytes(*const u8, usize);

#[repr(C)]
struct Pair<A, B>(A, B);

#[derive(Debug)]
#[repr(C)]
struct Functions {
    struct_size: usize,
    private: Handle,
    destroy_error: Function<[Handle; 2], ()>,
    describe_error: Function<Pair<[Handle; 2], Bytes>, ()>,
    error_code: Handle,
    create: Function<Pair<Bytes, Handle>>,
    destroy: Function<Handle>,
    start: Function<Handle>,
    stop: Function<Handle>,
    collect: Function<Pair<Handle, Bytes>>,
}

/// `tensorflow.ProfileOptions`.
#[derive(Message)]
struct Options {
    #[prost(uint32, tag = "2")]
    host_tracer_level: u32,
    #[prost(uint32, tag = "3")]
    device_tracer_level: u32,
    #[prost(uint32, tag = "5")]
    version: u32,
    #[prost(bool, tag = "7")]
    hlo: bool,
}

/// Calls `function`, and gives back its fields and its result.
unsafe fn invoke<T, R>(function: Function<T, R>, fields: T) -> (T, R) {
    let mut args = Args { struct_size: size_of::<Args<T>>(), fields };
    // SAFETY: the caller passes the fields that the function needs.
    let result = unsafe { function(&raw mut args) };
    (args.fields, result)
}

impl Functions {
    unsafe fn call<T>(&self, function: Function<T>, fields: T) -> Result<T> {
        // SAFETY: the caller's promise. An error is ours, and its message is copied in time.
        unsafe {
            let (fields, error) = invoke(function, fields);
            if error.0.is_null() {
                return Ok(fields);
            }
            let error = [Handle::default(), error];
            let (Pair(_, Bytes(start, len)), ()) =
                invoke(self.describe_error, Pair(error, Bytes(std::ptr::null(), 0)));
            let message = ffi::text(start, len);
            invoke(self.destroy_error, error);
            Err(Error::new(message).context("the plugin's profiler"))
        }
    }
}

/// A profiler of the plugin's, from its creation to its destruction.
#[derive(Debug)]
struct Session(&'static Functions, Handle);

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: the profiler is ours, and this is its last use.
        _ = unsafe { self.0.call(self.0.destroy, self.1) };
    }
}

/// A plugin's own profiler, for [`Profiles::profiler`](feedline_monitor::Profiles::profiler).
///
/// It writes `plugins/profile/NAME/rank-N.xplane.pb` in the folder of profiles, where XProf looks.
#[derive(Debug)]
pub struct DeviceProfiler {
    functions: &'static Functions,
    session: Option<Session>,
    client: Client,
}

impl Client {
    /// The plugin's profiler, if it has one. The CPU plugin has none.
    pub fn profiler(&self) -> Option<DeviceProfiler> {
        let mut next = self.0.api.table().extensions;
        // SAFETY: the extensions are a list that lives as long as the library. Each says what it is
        // and how large, and so does the table of functions.
        let functions = unsafe {
            while next.as_ref()?.kind != PROFILER_EXTENSION {
                next = (*next).next;
            }
            if (*next).struct_size < size_of::<ProfilerExtension>() {
                return None;
            }
            let functions = (*next.cast::<ProfilerExtension>()).functions;
            if *functions.cast::<usize>().as_ref()? < size_of::<Functions>() {
                return None;
            }
            &*functions
        };
        Some(DeviceProfiler { functions, session: None, client: self.clone() })
    }
}

impl Profiler for DeviceProfiler {
    fn start(&mut self, _: &Capture) -> Result<()> {
        let options =
            Options { host_tracer_level: 2, device_tracer_level: 1, version: 1, hlo: true };
        let (functions, options) = (self.functions, options.encode_to_vec());
        let fields = Pair(Bytes(options.as_ptr(), options.len()), Handle::default());
        // SAFETY: the options outlive the call, and the profiler that it makes is live.
        unsafe {
            let session = Session(functions, functions.call(functions.create, fields)?.1);
            functions.call(functions.start, session.1)?;
            self.session = Some(session);
        }
        Ok(())
    }

    fn stop(&mut self, capture: &Capture) -> Result<PathBuf> {
        let session = self.session.take().ok_or_else(|| Error::new("no profile was started"))?;
        // The last steps belong in the profile. A failed run stays in the queue, to be reported.
        _ = self.client.0.queue.marker().wait();
        let functions = self.functions;
        // SAFETY: the profiler is live. Asked with no buffer, it gives its own, which it keeps
        // until the session is dropped.
        let data = unsafe {
            functions.call(functions.stop, session.1)?;
            let Pair(_, Bytes(start, len)) =
                functions.call(functions.collect, Pair(session.1, Bytes(std::ptr::null(), 0)))?;
            if start.is_null() && len > 0 {
                return Err(Error::new("the plugin's profiler gave no data"));
            }
            ffi::list(start, len)
        };
        let name = capture.folder().file_name().unwrap_or_default();
        let folder = capture.folder().with_file_name("plugins").join("profile").join(name);
        file::create_folder(&folder)?;
        let path = folder.join(format!("rank-{}.xplane.pb", capture.rank()));
        file::write(&path, |out| out.write_all(without_padding(data)))?;
        Ok(path)
    }
}

/// Some plugins add a zero byte, with which the message would not parse. Each field of an `XSpace`
/// is a one-byte tag, a length and that many bytes.
fn without_padding(space: &[u8]) -> &[u8] {
    let mut rest = space;
    while let [1..=u8::MAX, after @ ..] = rest {
        let mut field = after;
        let len = prost::decode_length_delimiter(&mut field).ok();
        let Some(next) = len.and_then(|len| field.get(len..)) else { return space };
        rest = next;
    }
    &space[..space.len() - rest.len()]
}
