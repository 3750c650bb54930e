// Wraps the real plugin that PJRT_PLUGIN names, and adds what the CPU plugin never does: it uses
// the key-value callbacks while its client starts, it has a profiler, and it wants consecutive launch ids. With MAJOR and MINOR
// defined it claims that version.

#include <dlfcn.h>
#include <pjrt_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static PJRT_Api api;
static PJRT_Client_Create* real_create;
static PJRT_LoadedExecutable_Execute* real_execute;

static PJRT_Error* print_error(PJRT_Error_Code code, const char* message, size_t size) {
  printf("error %d: %.*s\n", code, (int)size, message);
  return (PJRT_Error*)&api;
}
static PJRT_CallbackError make_error = print_error;

#define KEY(name, arg) \
  .key = name, .key_size = strlen(name), .callback_error = &make_error, .user_arg = client->arg

static void print_value(const char* key, char* value, size_t size, void (*deleter)(char*)) {
  printf("%s = %zu bytes:", key, size);
  for (size_t at = 0; at < size; at++) printf(" %d", value[at]);
  printf("\n");
  deleter(value);
}

static void put(PJRT_Client_Create_Args* client, const char* key, const char* value, size_t size) {
  PJRT_KeyValuePutCallback_Args args = {KEY(key, kv_put_user_arg), .value = value, .value_size = size};
  client->kv_put_callback(&args);
}

static void get(PJRT_Client_Create_Args* client, const char* key, int milliseconds) {
  PJRT_KeyValueGetCallback_Args args = {KEY(key, kv_get_user_arg), .timeout_in_ms = milliseconds};
  if (!client->kv_get_callback(&args))
    print_value(key, args.value, args.value_size, args.value_deleter_callback);
}

static void try_get(PJRT_Client_Create_Args* client, const char* key) {
  PJRT_KeyValueTryGetCallback_Args args = {KEY(key, kv_try_get_user_arg)};
  if (!client->kv_try_get_callback(&args))
    print_value(key, args.value, args.value_size, args.value_deleter_callback);
}

static int64_t option(PJRT_Client_Create_Args* client, const char* name) {
  for (size_t at = 0; at < client->num_options; at++) {
    const PJRT_NamedValue* one = &client->create_options[at];
    if (one->type == PJRT_NamedValue_kInt64 && one->name_size == strlen(name) &&
        !memcmp(one->name, name, one->name_size))
      return one->int64_value;
  }
  return -1;
}

static PJRT_Error* create(PJRT_Client_Create_Args* client) {
  if (client->kv_put_callback) {
    const char* keys[] = {"topology/0", "topology/1"};
    char rank = option(client, "node_id");
    printf("\nnode %d of %d\n", rank, (int)option(client, "num_nodes"));
    put(client, keys[(int)rank], (char[]){7, 0, rank}, 3);
    get(client, keys[!rank], 60000);
    try_get(client, keys[!rank]);
    try_get(client, "never");
    get(client, "never", 20);
    // Rank 0 holds the store, so it leaves last.
    if (rank) put(client, "done", NULL, 0);
    else get(client, "done", -1);
    fflush(stdout);
  }
  return real_create(client);
}

static PJRT_Error* execute(PJRT_LoadedExecutable_Execute_Args* args) {
  static int last;
  int id = args->options->launch_id;
  if (!id || (last && id != last + 1)) abort();
  last = id;
  return real_execute(args);
}

// The profiler's arguments are all words: their size, and then the fields.
static size_t running;
static void destroy_error(size_t* args) { free((void*)args[2]); }
static void describe_error(size_t* args) { args[3] = args[2], args[4] = strlen((char*)args[2]); }
static void* profiler_create(size_t* args) { return args[3] = (size_t)malloc(1), NULL; }
static void* profiler_destroy(size_t* args) { return free((void*)args[1]), NULL; }
static void* profiler_start(size_t* args) {
  return running ? strdup("already running") : (running = args[1], NULL);
}
static void* profiler_stop(size_t* args) { return running -= args[1], NULL; }
// Two fields of an XSpace, and the byte too many that some plugins add.
static void* profiler_collect(size_t* args) {
  return args[2] = (size_t) "\x22\x02hi\x0a\x00", args[3] = 7, NULL;
}
static void* profiler_api[10] = {
    (void*)sizeof profiler_api, NULL, destroy_error, describe_error, NULL, profiler_create,
    profiler_destroy, profiler_start, profiler_stop, profiler_collect};
static struct {
  PJRT_Extension_Base base;
  void* functions;
  int64_t context;
} profiler = {{sizeof profiler, PJRT_Extension_Type_Profiler}, profiler_api};
static PJRT_Extension_Base before = {sizeof before, PJRT_Extension_Type_Example, &profiler.base};

const PJRT_Api* GetPjrtApi(void) {
  const PJRT_Api* (*real)(void) = dlsym(dlopen(getenv("PJRT_PLUGIN"), RTLD_NOW), "GetPjrtApi");
  api = *real();
  real_create = api.PJRT_Client_Create;
  api.PJRT_Client_Create = create;
  real_execute = api.PJRT_LoadedExecutable_Execute;
  api.PJRT_LoadedExecutable_Execute = execute;
  api.extension_start = &before;
#ifdef MAJOR
  api.pjrt_api_version.major_version = MAJOR;
  api.pjrt_api_version.minor_version = MINOR;
#endif
  return &api;
}
