#include "ipc/cuda/multicast_ticket.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/un.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "bootstrap/address.h"
#include "bootstrap/secret.h"

namespace yali {
namespace {

// A ticket is a tag and three nonces. Anyone can list a socket's name, so each side also shows a nonce that only the
// ticket's holders know. Question and answer are one datagram each, so no caller can hold the office up.
constexpr std::string_view kTag = "yali-multicast-1";
enum Field { kName = 1, kQuestion, kAnswer };
static_assert(kTag.size() == kNonceBytes && kTicketBytes == 4 * kNonceBytes);

std::string_view FieldOf(std::string_view ticket, Field field) {
  return ticket.substr(field * kNonceBytes, kNonceBytes);
}

Address AddressOf(std::string_view ticket) { return Address::Abstract("yali-" + Hex(FieldOf(ticket, kName))); }

Fd NewSocket() { return Fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)); }

// A nonce and two descriptors.
struct Answer {
  char nonce[kNonceBytes] = {};
  alignas(cmsghdr) char control[CMSG_SPACE(2 * sizeof(int))] = {};
  iovec body{nonce, sizeof nonce};
  msghdr message{nullptr, 0, &body, 1, control, sizeof control, 0};
};

Status Gone() {
  return Error(Code::kPeerFailed,
               "nobody holds the multicast object of this ticket: it was destroyed, its process has ended, or it is on "
               "another host or in another network namespace");
}

Status Await(int socket, int16_t event, const Deadline& deadline) {
  for (pollfd one{socket, event, 0}; !deadline.Passed();) {
    if (poll(&one, 1, static_cast<int>(std::clamp(deadline.Remaining() * 1000, 1.0, 100.0))) > 0) return {};
    // Nothing wakes a caller when the office closes, but an empty datagram, which an open one ignores, then bounces.
    if (send(socket, "", 0, MSG_NOSIGNAL) < 0 && errno != EAGAIN) return poll(&one, 1, 0) > 0 ? Status() : Gone();
  }
  return Error(Code::kTimeout, "the process that gave out this multicast ticket did not answer within {} s",
               deadline.seconds());
}

Status Ask(int socket, std::string_view ticket, const Deadline& deadline) {
  // The kernel picks a name for the answer to come to.
  const sockaddr unnamed{AF_UNIX, {}};
  if (socket < 0 || bind(socket, &unnamed, sizeof(sa_family_t)) != 0) return SystemError("cannot open a socket", errno);
  const Address office = AddressOf(ticket);
  if (connect(socket, office.get(), office.length()) != 0) return Gone();
  while (send(socket, FieldOf(ticket, kQuestion).data(), kNonceBytes, MSG_NOSIGNAL) < 0) {
    if (errno != EAGAIN) return Gone();
    YALI_TRY(Await(socket, POLLOUT, deadline));
  }
  return Await(socket, POLLIN, deadline);
}

}  // namespace

TicketOffice::TicketOffice(const Multicast& object)
    : descriptors_{object.descriptor(), object.team().descriptor()},
      ticket_(std::string(kTag) + RandomBytes(3 * kNonceBytes)),
      socket_(NewSocket()),
      stop_(eventfd(0, EFD_CLOEXEC)) {}

Result<std::unique_ptr<TicketOffice>> TicketOffice::Open(const Multicast& object) {
  std::unique_ptr<TicketOffice> office(new TicketOffice(object));
  const Address address = AddressOf(office->ticket_);
  if (!office->socket_.valid() || !office->stop_.valid() ||
      bind(office->socket_.get(), address.get(), address.length()) != 0) {
    return SystemError("cannot open a socket for the multicast object", errno);
  }
  const auto serve = [](void* self) -> void* {
    static_cast<TicketOffice*>(self)->Serve();
    return nullptr;
  };
  // The thread inherits the mask, and so takes none of the program's signals.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, serve, office.get());
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error != 0) return SystemError("cannot start a thread for the multicast object", error);
  office->thread_ = thread;
  return office;
}

TicketOffice::~TicketOffice() {
  if (!thread_) return;
  // A forked child may keep the socket open, and callers should still be refused at once.
  shutdown(socket_.get(), SHUT_RD);
  eventfd_write(stop_.get(), 1);
  pthread_join(*thread_, nullptr);
}

void TicketOffice::Serve() const {
  pollfd watched[] = {{socket_.get(), POLLIN, 0}, {stop_.get(), POLLIN, 0}};
  while (watched[1].revents == 0) {
    if (poll(watched, 2, -1) <= 0) continue;
    char question[kNonceBytes];
    sockaddr_un caller{};
    socklen_t length = sizeof caller;
    const ssize_t got =
        recvfrom(socket_.get(), question, sizeof question, 0, reinterpret_cast<sockaddr*>(&caller), &length);
    if (got != sizeof question) continue;
    Answer answer;
    answer.message.msg_name = &caller;
    answer.message.msg_namelen = length;
    if (SameSignature({question, sizeof question}, FieldOf(ticket_, kQuestion))) {
      FieldOf(ticket_, kAnswer).copy(answer.nonce, kNonceBytes);
      cmsghdr* rights = CMSG_FIRSTHDR(&answer.message);
      rights->cmsg_len = CMSG_LEN(sizeof descriptors_);
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(rights), descriptors_, sizeof descriptors_);
    } else {
      answer.message.msg_controllen = 0;
    }
    sendmsg(socket_.get(), &answer.message, MSG_NOSIGNAL);
  }
}

Result<std::unique_ptr<Multicast>> RedeemTicket(const MulticastDevice& device, std::string_view ticket,
                                                const Deadline& deadline) {
  if (ticket.size() != kTicketBytes || !ticket.starts_with(kTag)) {
    return Error(Code::kInvalidArgument, "these bytes are not a multicast ticket");
  }
  const Fd socket = NewSocket();
  YALI_TRY(Ask(socket.get(), ticket, deadline));
  Answer answer;
  if (recvmsg(socket.get(), &answer.message, MSG_CMSG_CLOEXEC) < 0) return Gone();
  int numbers[2] = {-1, -1};
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&answer.message); rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    std::memcpy(numbers, CMSG_DATA(rights), std::min(sizeof numbers, rights->cmsg_len - CMSG_LEN(0)));
  }
  Fd object(numbers[0]);
  Fd team(numbers[1]);
  if (!SameSignature({answer.nonce, kNonceBytes}, FieldOf(ticket, kAnswer))) {
    return Error(Code::kInvalidArgument, "the multicast ticket was refused; it is not as it was given out");
  }
  if (!team.valid()) return SystemError("cannot receive the multicast object", EMFILE);
  return Multicast::Import(device, std::move(object), std::move(team));
}

}  // namespace yali
