// The transport for host memory. It uses Gloo through a plug-in, with one connection for each pair of ranks on
// different nodes.
#include <dlfcn.h>
#include <unistd.h>

#include "base/plugins.h"
#include "bootstrap/control_plane/endpoints.h"
#include "bootstrap/loop/standard_streams.h"
#include "proto/init.pb.h"
#include "runtime/multinode/net/gloo/plugin.h"
#include "runtime/multinode/net/net_transport.h"

namespace yali {
namespace {

// Encodes `address` as the (offset, byte) pairs in which it differs from `base`. A rank has a Gloo address for each
// peer, and they differ in only a few of their 136 bytes. Sent in full among 1,024 ranks, they would make 140 MB for
// each rank.
std::string Differences(const std::string& base, const std::string& address) {
  std::string pairs;
  for (size_t at = 0; at < address.size(); ++at) {
    if (address[at] != base[at]) pairs += {static_cast<char>(at), address[at]};
  }
  return pairs;
}

std::string WithDifferences(std::string base, const std::string& pairs) {
  for (size_t at = 0; at + 1 < pairs.size(); at += 2) {
    if (const auto index = static_cast<uint8_t>(pairs[at]); index < base.size()) base[index] = pairs[at + 1];
  }
  return base;
}

Status GlooFailure(const std::string& error, int peer) {
  if (error == std::bad_alloc().what()) throw std::bad_alloc();  // This is not the peer's fault.
  return Error(Code::kPeerFailed, "Gloo: {}", error).Blaming({peer});
}

struct PostedGlooOp final : PostedNetOp {
  Result<bool> Test() override {
    bool finished = false;
    if (const std::string error = posted->Test(finished); !error.empty()) return GlooFailure(error, peer);
    return finished;
  }

  int peer = 0;
  std::unique_ptr<GlooMesh::Posted> posted;
};

class GlooTransport final : public NetTransport {
 public:
  GlooTransport(const CommContext& context, const NodeMap& nodes, std::unique_ptr<GlooMesh> mesh)
      : control_plane_(context.control_plane), nodes_(nodes), mesh_(std::move(mesh)) {}

  std::string name() const override { return "gloo"; }

  Status Connect(const Exchange& exchange) override {
    const StandardStreamsGuard streams;  // Gloo opens all its descriptors before this returns.
    YALI_ASSIGN(const std::vector<std::string> messages, control_plane_.AllGatherResults(exchange, Listen()));
    return Dial(messages);
  }

  // The size is part of the tag, since Gloo ends the process if a message is longer than its buffer.
  Status Run(std::span<const NetOp> net_ops, Stream /*stream*/, const OverlappedWork& overlapped,
             const OnAwait& on_await) override {
    std::vector<GlooMesh::Operation> operations;
    operations.reserve(net_ops.size());
    for (const NetOp& op : net_ops) {
      operations.push_back(
          {op.peer, op.sends, op.data, op.bytes, op.bytes << 8U | uint64_t{2} * static_cast<uint8_t>(op.channel)});
    }
    Status status;
    int peer = 0;
    const std::string error = mesh_->Run(
        operations, [&] { return !overlapped || (status = overlapped()).ok(); }, on_await, peer);
    return error.empty() || !status.ok() ? status : GlooFailure(error, peer);
  }

  // The lowest bit sets these tags apart from those of Run.
  Result<std::unique_ptr<PostedNetOp>> Post(const NetOp& op, uint64_t key) override {
    auto made = std::make_unique<PostedGlooOp>();
    made->peer = op.peer;
    const std::string error = mesh_->Post({op.peer, op.sends, op.data, op.bytes, key << 1U | 1U}, made->posted);
    if (!error.empty()) return GlooFailure(error, op.peer);
    return {std::move(made)};
  }

  // The thread in Run reports the error.
  Status Poll() override {
    mesh_->EndBrokenWaits();
    return {};
  }

  void Abort() override { mesh_->Abort(); }

 private:
  bool OnOtherNode(int peer) const { return nodes_.NodeOf(peer) != nodes_.NodeOf(control_plane_.rank()); }

  Result<std::string> Listen() {
    const std::string& own = control_plane_.setup_info().network.own_address;
    std::string error = mesh_->Open(own, control_plane_.rank(), control_plane_.size());
    setup::GlooAddresses message;
    for (int peer = 0; peer < control_plane_.size() && error.empty(); ++peer) {
      std::string address;
      if (OnOtherNode(peer)) error = mesh_->Listen(peer, address);
      if (message.base().empty()) message.set_base(address);
      *message.add_differences() = Differences(message.base(), address);
    }
    if (!error.empty()) return Error(Code::kSystemError, "Gloo cannot listen at {}: {}", own, error);
    return message.SerializeAsString();
  }

  Status Dial(const std::vector<std::string>& messages) {
    for (int peer = 0; peer < control_plane_.size(); ++peer) {
      if (!OnOtherNode(peer)) continue;
      setup::GlooAddresses message;
      const bool valid = message.ParseFromString(messages[peer]) && message.differences_size() == control_plane_.size();
      const std::string error =
          valid ? mesh_->Connect(peer, WithDifferences(message.base(), message.differences(control_plane_.rank())))
                : "a garbled address";
      if (error.empty()) continue;
      return Error(Code::kSystemError, "Gloo cannot connect to {}: {}", control_plane_.setup_info().peers.Name({peer}),
                   error)
          .Blaming({peer});
    }
    return {};
  }

  ControlPlane& control_plane_;
  const NodeMap& nodes_;
  const std::unique_ptr<GlooMesh> mesh_;
};

// A program that links PyTorch has another Gloo, whose symbols would take the place of libgloo's. A Gloo that is
// compiled into the plug-in is hidden from it. That plug-in may also hold its own operator new, which RTLD_DEEPBIND
// would bind to the C library's malloc even if the program has replaced malloc.
int BindingFlag() {
#ifdef YALI_GLOO_IS_IN_PLUGIN
  return 0;
#else
  return dlsym(RTLD_DEFAULT, "_ZN4gloo9transport3tcp12CreateDeviceERKNS1_4attrE") != nullptr ? RTLD_DEEPBIND : 0;
#endif
}

}  // namespace

// The plug-in is never unloaded, since a forked child may still hold objects that it made.
Result<std::unique_ptr<NetTransport>> LoadGloo(const CommContext& context, const NodeMap& nodes) {
  constexpr const char* kName = "libyali-gloo.so";
  constexpr const char* kNeed = "host memory travels between hosts through Gloo";
  const std::vector<std::string> folders = PluginFolders("runtime/multinode/net/gloo");
  for (const std::string& folder : folders) {
    const std::string path = folder + kName;
    if (access(path.c_str(), F_OK) != 0) continue;
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | BindingFlag());
    void* entry_point = library == nullptr ? nullptr : dlsym(library, "yaliGlooPlugin3");
    if (entry_point == nullptr) {
      return Error(Code::kUnsupported, "{}, which cannot be loaded: {}; install libgloo0", kNeed, dlerror());
    }
    std::unique_ptr<GlooMesh> mesh(reinterpret_cast<decltype(&yaliGlooPlugin3)>(entry_point)());
    if (mesh == nullptr) throw std::bad_alloc();
    return {std::make_unique<GlooTransport>(context, nodes, std::move(mesh))};
  }
  return Error(Code::kUnsupported, "{}, and the plug-in {} is not in {}; install libgloo-dev and build Yali again",
               kNeed, kName, folders[0]);
}

}  // namespace yali
