//! The part of the PJRT C API that feedline calls, as `pjrt_c_api.h` 0.81 lays it out.

use std::ffi::{c_char, c_int, c_void};
use std::mem::offset_of;

/// An object that belongs to the plugin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Handle(pub(super) *mut c_void);

// SAFETY: a handle is never dereferenced here, and PJRT's objects may be used from any thread.
unsafe impl Send for Handle {}
// SAFETY: as above. The one exception, awaiting an event, takes the event by value.
unsafe impl Sync for Handle {}

/// The start of `PJRT_Api`. The functions follow it.
#[repr(C)]
pub(super) struct Table {
    pub(super) struct_size: usize,
    pub(super) extensions: *const Extension,
    version_header: [usize; 2],
    pub(super) major: c_int,
    pub(super) minor: c_int,
}

/// `PJRT_Extension_Base`.
#[repr(C)]
pub(super) struct Extension {
    pub(super) struct_size: usize,
    pub(super) kind: c_int,
    pub(super) next: *const Extension,
}

/// The value of a `PJRT_NamedValue`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) union Scalar {
    pub(super) pointer: *const c_void,
    pub(super) integer: i64,
    pub(super) float: f32,
    pub(super) flag: bool,
}

impl Default for Scalar {
    fn default() -> Self {
        Self { integer: 0 }
    }
}

/// The arguments of the function at `INDEX` of the table.
pub(super) trait Call {
    const INDEX: usize;
    const NAME: &'static str;
}

pub(super) type Callback<A> = Option<unsafe extern "C" fn(*mut A) -> Handle>;
pub(super) type MakeError = unsafe extern "C" fn(c_int, *const c_char, usize) -> Handle;
pub(super) type Deleter = Option<unsafe extern "C" fn(*mut c_char)>;

pub(super) const IMMUTABLE_ZERO_COPY: c_int = 2;

/// Declares each struct after the header that they all share. Fields keep their C names.
macro_rules! structs {
    ($($name:ident = $c:literal $(at $index:literal)? { $($field:ident: $type:ty),* })*) => {
        $(
            #[repr(C)]
            pub(super) struct $name {
                pub(super) struct_size: usize,
                pub(super) extension_start: Handle,
                $(pub(super) $field: $type,)*
            }

            impl Default for $name {
                fn default() -> Self {
                    // PJRT counts up to the end of the last field, without the padding after it.
                    let ends = [
                        2 * size_of::<usize>(),
                        $(offset_of!(Self, $field) + size_of::<$type>(),)*
                    ];
                    Self {
                        struct_size: ends[ends.len() - 1],
                        extension_start: Handle::default(),
                        $($field: Default::default(),)*
                    }
                }
            }

            $(impl Call for $name {
                const INDEX: usize = $index;
                const NAME: &'static str = $c;
            })?
        )*

        /// C expressions, each with the value that the declarations above take it to have.
        #[cfg(test)]
        fn layout() -> Vec<(String, usize)> {
            let mut claims = Vec::new();
            $(
                let index: &[usize] = &[$($index)?];
                let name = format!("{}{}", $c, if index.is_empty() { "" } else { "_Args" });
                claims.extend(index.iter().map(|index| {
                    let offset = size_of::<Table>() + index * size_of::<usize>();
                    (format!("offsetof(PJRT_Api, {})", $c), offset)
                }));
                claims.push((format!("{name}_STRUCT_SIZE"), $name::default().struct_size));
                $(
                    let field = stringify!($field).trim_start_matches("r#");
                    claims.push((format!("offsetof({name}, {field})"), offset_of!($name, $field)));
                    claims.push((format!("sizeof((({name}*)0)->{field})"), size_of::<$type>()));
                )*
            )*
            claims
        }
    };
}

structs! {
    NamedValue = "PJRT_NamedValue" {
        name: *const u8, name_size: usize, r#type: c_int, int64_value: Scalar, value_size: usize
    }
    Code = "PJRT_Program" {
        code: *const u8, code_size: usize, format: *const u8, format_size: usize
    }
    Tiled = "PJRT_Buffer_MemoryLayout_Tiled" {
        minor_to_major: *const i64, minor_to_major_size: usize,
        tile_dims: Handle, tile_dim_sizes: Handle, num_tiles: usize
    }
    MemoryLayout = "PJRT_Buffer_MemoryLayout" { tiled: Tiled, r#type: c_int }
    ExecuteOptions = "PJRT_ExecuteOptions" {
        send_callbacks: Handle, recv_callbacks: Handle, num_send_ops: usize, num_recv_ops: usize,
        launch_id: c_int, non_donatable_input_indices: Handle,
        num_non_donatable_input_indices: usize, context: Handle, call_location: Handle,
        num_tasks: usize, task_ids: Handle, incarnation_ids: Handle
    }
    KeyValueGet = "PJRT_KeyValueGetCallback_Args" {
        key: *const u8, key_size: usize, timeout_in_ms: c_int, callback_error: *const MakeError,
        user_arg: *const c_void, value: *mut c_char, value_size: usize,
        value_deleter_callback: Deleter
    }
    KeyValueTryGet = "PJRT_KeyValueTryGetCallback_Args" {
        key: *const u8, key_size: usize, callback_error: *const MakeError, user_arg: *const c_void,
        value: *mut c_char, value_size: usize, value_deleter_callback: Deleter
    }
    KeyValuePut = "PJRT_KeyValuePutCallback_Args" {
        key: *const u8, key_size: usize, value: *const u8, value_size: usize,
        callback_error: *const MakeError, user_arg: *const c_void
    }

    ErrorDestroy = "PJRT_Error_Destroy" at 0 { error: Handle }
    ErrorMessage = "PJRT_Error_Message" at 1 {
        error: Handle, message: *const u8, message_size: usize
    }
    PluginInitialize = "PJRT_Plugin_Initialize" at 3 {}
    PluginAttributes = "PJRT_Plugin_Attributes" at 4 {
        attributes: *const NamedValue, num_attributes: usize
    }
    EventDestroy = "PJRT_Event_Destroy" at 5 { event: Handle }
    EventIsReady = "PJRT_Event_IsReady" at 6 { event: Handle, is_ready: bool }
    EventAwait = "PJRT_Event_Await" at 8 { event: Handle }
    EventOnReady = "PJRT_Event_OnReady" at 9 {
        event: Handle, callback: Option<unsafe extern "C" fn(Handle, *mut c_void)>,
        user_arg: *mut c_void
    }
    ClientCreate = "PJRT_Client_Create" at 10 {
        create_options: *const NamedValue, num_options: usize,
        kv_get_callback: Callback<KeyValueGet>, kv_get_user_arg: *const c_void,
        kv_put_callback: Callback<KeyValuePut>, kv_put_user_arg: *const c_void,
        client: Handle,
        kv_try_get_callback: Callback<KeyValueTryGet>, kv_try_get_user_arg: *const c_void
    }
    ClientDestroy = "PJRT_Client_Destroy" at 11 { client: Handle }
    ClientPlatformName = "PJRT_Client_PlatformName" at 12 {
        client: Handle, platform_name: *const u8, platform_name_size: usize
    }
    ClientProcessIndex = "PJRT_Client_ProcessIndex" at 13 { client: Handle, process_index: c_int }
    ClientDevices = "PJRT_Client_Devices" at 15 {
        client: Handle, devices: *const Handle, num_devices: usize
    }
    ClientCompile = "PJRT_Client_Compile" at 20 {
        client: Handle, program: *const Code, compile_options: *const u8,
        compile_options_size: usize, executable: Handle
    }
    BufferFromHost = "PJRT_Client_BufferFromHostBuffer" at 22 {
        client: Handle, data: *const u8, r#type: c_int, dims: *const i64, num_dims: usize,
        byte_strides: *const i64, num_byte_strides: usize, host_buffer_semantics: c_int,
        device: Handle, memory: Handle, device_layout: Handle,
        done_with_host_buffer: Handle, buffer: Handle
    }
    DescriptionId = "PJRT_DeviceDescription_Id" at 23 { device_description: Handle, id: c_int }
    DescriptionProcessIndex = "PJRT_DeviceDescription_ProcessIndex" at 24 {
        device_description: Handle, process_index: c_int
    }
    DeviceDescription = "PJRT_Device_GetDescription" at 29 {
        device: Handle, device_description: Handle
    }
    ExecutableDestroy = "PJRT_Executable_Destroy" at 40 { executable: Handle }
    ExecutableOutputs = "PJRT_Executable_NumOutputs" at 44 {
        executable: Handle, num_outputs: usize
    }
    LoadedDestroy = "PJRT_LoadedExecutable_Destroy" at 50 { executable: Handle }
    LoadedExecutable = "PJRT_LoadedExecutable_GetExecutable" at 51 {
        loaded_executable: Handle, executable: Handle
    }
    LoadedDevices = "PJRT_LoadedExecutable_AddressableDevices" at 52 {
        executable: Handle, addressable_devices: *const Handle, num_addressable_devices: usize
    }
    Execute = "PJRT_LoadedExecutable_Execute" at 55 {
        executable: Handle, options: *mut ExecuteOptions, argument_lists: *const *const Handle,
        num_devices: usize, num_args: usize, output_lists: *const *mut Handle,
        device_complete_events: *mut Handle, execute_device: Handle
    }
    BufferDestroy = "PJRT_Buffer_Destroy" at 58 { buffer: Handle }
    BufferType = "PJRT_Buffer_ElementType" at 59 { buffer: Handle, r#type: c_int }
    BufferDimensions = "PJRT_Buffer_Dimensions" at 60 {
        buffer: Handle, dims: *const i64, num_dims: usize
    }
    BufferIsDeleted = "PJRT_Buffer_IsDeleted" at 68 { buffer: Handle, is_deleted: bool }
    BufferToHost = "PJRT_Buffer_ToHostBuffer" at 70 {
        src: Handle, host_layout: *const MemoryLayout, dst: *mut u8, dst_size: usize, event: Handle
    }
    BufferReadyEvent = "PJRT_Buffer_ReadyEvent" at 72 { buffer: Handle, event: Handle }
    BufferAddress = "PJRT_Buffer_UnsafePointer" at 73 { buffer: Handle, buffer_pointer: usize }
}

/// A list from the plugin, which may give a null pointer for an empty one.
///
/// # Safety
///
/// Unless `len` is 0, `start` must point to that many values, which stay unchanged for `'a`.
pub(super) unsafe fn list<'a, T>(start: *const T, len: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } }
}

/// A copy of a string from the plugin.
///
/// # Safety
///
/// As for [`list`].
pub(super) unsafe fn text(start: *const u8, len: usize) -> String {
    // SAFETY: the caller's promise.
    String::from_utf8_lossy(unsafe { list(start, len) }).into_owned()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::dtype::ELEMENTS;

    #[test]
    fn every_declaration_agrees_with_the_c_header() {
        let Some(headers) = crate::plugin_files::headers() else { return };
        let mut claims = layout();
        claims.extend([
            ("offsetof(PJRT_Api, pjrt_api_version.minor_version)".into(), offset_of!(Table, minor)),
            ("offsetof(PJRT_Extension_Base, next)".into(), offset_of!(Extension, next)),
            ("PJRT_HostBufferSemantics_kImmutableZeroCopy".into(), IMMUTABLE_ZERO_COPY as usize),
        ]);
        claims.extend(ELEMENTS.iter().map(|element| {
            let name = match element.name {
                "i1" => "PRED".into(),
                name => name.replace("ui", "u").replace('i', "s").to_uppercase(),
            };
            (format!("PJRT_Buffer_Type_{name}"), element.pjrt as usize)
        }));
        let assert = |(what, value)| format!("_Static_assert({what} == {value}, \"{what}\");\n");
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join("layout.c");
        let asserts: String = claims.into_iter().map(assert).collect();
        std::fs::write(&source, format!("#include <pjrt_c_api.h>\n{asserts}")).unwrap();
        let mut compile = Command::new("cc");
        assert!(
            compile
                .args(["-fsyntax-only", "-I"])
                .args([headers, source])
                .status()
                .unwrap()
                .success()
        );
    }
}
