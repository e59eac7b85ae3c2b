// A descriptor cannot travel as bytes. So a multicast object travels as a ticket, which names a socket at which the
// object's holder hands out its two descriptors.
#ifndef YALI_IPC_CUDA_MULTICAST_TICKET_H_
#define YALI_IPC_CUDA_MULTICAST_TICKET_H_

#include <pthread.h>

#include "ipc/cuda/multicast.h"

namespace yali {

constexpr size_t kTicketBytes = 64;

// Answers on a thread of its own until it is destroyed. The object must outlive it.
class TicketOffice {
 public:
  static Result<std::unique_ptr<TicketOffice>> Open(const Multicast& object);
  TicketOffice(const TicketOffice&) = delete;
  TicketOffice& operator=(const TicketOffice&) = delete;
  ~TicketOffice();

  const std::string& ticket() const { return ticket_; }

 private:
  explicit TicketOffice(const Multicast& object);

  void Serve() const;

  const int descriptors_[2];
  const std::string ticket_;
  Fd socket_;
  Fd stop_;
  std::optional<pthread_t> thread_;
};

Result<std::unique_ptr<Multicast>> RedeemTicket(const MulticastDevice& device, std::string_view ticket,
                                                const Deadline& deadline);

}  // namespace yali

#endif  // YALI_IPC_CUDA_MULTICAST_TICKET_H_
