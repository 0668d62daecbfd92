// The Node child's end of the bridge: the shim's frame codec, and the process settings that Node cannot make.
#include <fcntl.h>
#include <napi.h>
#include <signal.h>
#include <sys/resource.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include "frame.h"

namespace {

// Returns the descriptor of the bridge.
Napi::Value attach(const Napi::CallbackInfo &info) {
  // A core dump would hold the keys.
  const rlimit none{0, 0};
  setrlimit(RLIMIT_CORE, &none);
#ifdef __linux__
  // A crash collector that takes dumps through a pipe ignores the limit.
  prctl(PR_SET_DUMPABLE, 0);
  // Even a child stuck in a loop must not keep the home locked once its host is gone.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
  // The shim learns of our end from the socket, so no program that a skill starts may hold it open.
  if (fcntl(bridge::childDescriptor, F_SETFD, FD_CLOEXEC) != 0) {
    throw Napi::Error::New(info.Env(), "This program is started by libagent, not by hand.");
  }
  return Napi::Number::New(info.Env(), bridge::childDescriptor);
}

bridge::Kind kindNamed(const std::string &name) {
  size_t index = 0;
  while (index < std::size(bridge::kinds) && name != bridge::kinds[index].name) ++index;
  return static_cast<bridge::Kind>(index);
}

// encode(kind, id, ...fields)
Napi::Value encode(const Napi::CallbackInfo &info) {
  bridge::Frame frame{kindNamed(info[0].As<Napi::String>()), info[1].As<Napi::Number>().Uint32Value(), {}};
  for (size_t index = 2; index < info.Length(); ++index) frame.fields.push_back(info[index].As<Napi::String>());
  const auto bytes = bridge::encode(frame);
  return Napi::Buffer<char>::Copy(info.Env(), bytes.data(), bytes.size());
}

// decoder(onFrame) returns a function that takes the stream's next bytes, and calls onFrame(kind, id, ...fields).
Napi::Value decoder(const Napi::CallbackInfo &created) {
  const auto stream = std::make_shared<bridge::Decoder>();
  const auto onFrame = std::make_shared<Napi::FunctionReference>(Napi::Persistent(created[0].As<Napi::Function>()));
  return Napi::Function::New(created.Env(), [stream, onFrame](const Napi::CallbackInfo &info) {
    const auto env = info.Env();
    const auto bytes = info[0].As<Napi::Buffer<char>>();
    stream->push({bytes.Data(), bytes.Length()});
    while (const auto frame = stream->next()) {
      std::vector<napi_value> values{Napi::String::New(env, bridge::kinds[static_cast<size_t>(frame->kind)].name),
                                     Napi::Number::New(env, frame->id)};
      for (const auto &field : frame->fields) values.push_back(Napi::String::New(env, field));
      onFrame->Call(values);
    }
  });
}

Napi::Object initialize(Napi::Env env, Napi::Object exports) {
  exports.Set("attach", Napi::Function::New(env, attach));
  exports.Set("encode", Napi::Function::New(env, encode));
  exports.Set("decoder", Napi::Function::New(env, decoder));
  return exports;
}

}  // namespace

NODE_API_MODULE(agent_bridge, initialize)
