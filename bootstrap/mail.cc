#include "bootstrap/mail.h"

namespace yali {
namespace {

// For a rank that does not pick up. The oldest are dropped.
constexpr size_t kMostUnsent = 64;
// After this process's own trouble, such as having no descriptor to spare.
constexpr double kRedialSeconds = 0.05;

}  // namespace

void Mail::Send(int rank, Packet packet) {
  Line& line = lines_[rank];
  if (line.outgoing) return line.outgoing->Send(std::move(packet));
  if (line.unsent.size() == kMostUnsent) line.unsent.pop_front();
  line.unsent.push_back(std::move(packet));
  Dial(rank);
}

void Mail::Dial(int rank) {
  Line& line = lines_[rank];
  if (line.dialer || line.unsent.empty()) return;
  line.dialer = ports_.make_dialer(rank, std::bind_front(&Mail::OnDialed, this, rank));
  line.dialer->Start();
}

void Mail::SendToAll(const Packet& packet) {
  for (const auto& [rank, line] : lines_) {
    if (line.outgoing || !line.unsent.empty()) Send(rank, packet);
  }
}

void Mail::OnDialed(int rank, Result<std::unique_ptr<Connection>> connection) {
  Line& line = lines_[rank];
  line.dialer.reset();
  if (connection.ok()) {
    Keep(rank, line.outgoing, std::move(*connection));
    for (Packet& packet : std::exchange(line.unsent, {})) line.outgoing->Send(std::move(packet));
  } else if (MeansGone(connection.status())) {
    line.unsent.clear();
    ports_.on_lost(rank);
  } else if (!redial_.running()) {
    redial_.Start(kRedialSeconds, [this] {
      for (const auto& [peer, unused] : lines_) Dial(peer);
    });
  }
}

void Mail::Adopt(int rank, std::unique_ptr<Connection> connection) {
  Keep(rank, lines_[rank].incoming, std::move(connection));
}

void Mail::Keep(int rank, std::unique_ptr<Connection>& place, std::unique_ptr<Connection> connection) {
  connection->Handle({kMaxPartFrameBytes, 0},
                     {[this, rank](InFrame frame) { ports_.on_message(rank, Decode(std::move(frame))); },
                      [this, rank, &place](int error) {
                        place.reset();
                        if (!MeansCut(error)) ports_.on_lost(rank);
                      }});
  place = std::move(connection);
}

void Mail::Close(const Packet& farewell) {
  for (const auto& [rank, line] : lines_) {
    if (line.outgoing) line.outgoing->Send(farewell);
    if (line.incoming) line.incoming->Send(farewell);
  }
  lines_.clear();
}

}  // namespace yali
