#pragma once

#include <memory>
#include <mprt/request.hpp>
#include <optional>
#include <string>

namespace mprt {

/// A set of ranks that exchange messages among themselves. Copies name the same communicator.
/// Messages from one rank that fit the same receive arrive in the order in which they were sent.
class MPRT_API Comm {
 public:
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  /// The name by which reports call it on this rank.
  [[nodiscard]] std::string name() const;
  void set_name(const std::string& name) const;

  /// Returns once the buffer may be reused, which may or may not be before the receive is posted.
  template <SendBuffer B>
  void send(B&& buffer, int destination, Tag tag, Site site = Site()) const {
    send_view(detail::view_of(buffer), destination, tag, Mode::standard, site);
  }
  /// Returns only once a receive has matched.
  template <SendBuffer B>
  void ssend(B&& buffer, int destination, Tag tag, Site site = Site()) const {
    send_view(detail::view_of(buffer), destination, tag, Mode::synchronous, site);
  }
  /// A temporary or a moved container is kept by the request.
  template <SendBuffer B>
  Request isend(B&& buffer, int destination, Tag tag) const {
    return start_send(std::forward<B>(buffer), destination, tag, Mode::standard);
  }
  template <SendBuffer B>
  Request issend(B&& buffer, int destination, Tag tag) const {
    return start_send(std::forward<B>(buffer), destination, tag, Mode::synchronous);
  }

  /// The message may be shorter than the buffer. A longer one fills it, and is an error.
  template <ReceiveBuffer B>
  Status recv(B&& buffer, int source, Tag tag, Site site = Site()) const {
    return recv_view(detail::view_of(buffer), source, tag, site);
  }
  template <ReceiveBuffer B>
  Request irecv(B&& buffer, int source, Tag tag) const {
    return irecv_view(detail::view_of(buffer), source, tag);
  }

  /// Receives a message of any length into a new T.
  template <Receivable T>
  [[nodiscard]] Received<T> recv(int source, Tag tag, Site site = Site()) const {
    return irecv<T>(source, tag).wait(site);
  }
  template <Receivable T>
  Pending<T> irecv(int source, Tag tag) const {
    return Pending<T>(irecv_growing(std::make_unique<detail::Growing<T>>(), source, tag));
  }

  /// Sends and receives at once, so that a ring of these cannot deadlock.
  template <SendBuffer Out, ReceiveBuffer In>
  Status sendrecv(Out&& out, int destination, Tag send_tag, In&& in, int source, Tag receive_tag,
                  Site site = Site()) const {
    return sendrecv_view(detail::view_of(out), destination, send_tag, detail::view_of(in), source,
                         receive_tag, site);
  }

  /// Describes the message that a receive would take, and leaves it there.
  [[nodiscard]] Status probe(int source, Tag tag, Site site = Site()) const;
  [[nodiscard]] std::optional<Status> iprobe(int source, Tag tag) const;

 private:
  friend detail::Access;
  enum class Mode { standard, synchronous };

  Comm(std::shared_ptr<void> state, int rank, int size)
      : state_(std::move(state)), rank_(rank), size_(size) {}

  template <class B>
  Request start_send(B&& buffer, int destination, Tag tag, Mode mode) const {
    if constexpr (Borrowed<B>) {
      return isend_view(detail::view_of(buffer), destination, tag, mode, nullptr);
    } else {
      auto kept = std::make_unique<detail::Stored<std::remove_cv_t<B>>>(std::forward<B>(buffer));
      const detail::View view = detail::view_of(kept->value);
      return isend_view(view, destination, tag, mode, std::move(kept));
    }
  }

  void send_view(const detail::View& view, int destination, Tag tag, Mode mode, Site site) const;
  Request isend_view(const detail::View& view, int destination, Tag tag, Mode mode,
                     std::unique_ptr<detail::Storage> storage) const;
  Status recv_view(const detail::View& view, int source, Tag tag, Site site) const;
  Request irecv_view(const detail::View& view, int source, Tag tag) const;
  Request irecv_growing(std::unique_ptr<detail::Storage> storage, int source, Tag tag) const;
  Status sendrecv_view(const detail::View& out, int destination, Tag send_tag,
                       const detail::View& in, int source, Tag receive_tag, Site site) const;

  std::shared_ptr<void> state_;
  int rank_;
  int size_;
};

}  // namespace mprt
