#pragma once

#include <memory>
#include <mprt/collectives.hpp>
#include <mprt/request.hpp>
#include <optional>
#include <string>
#include <vector>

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

  // The rest are collective: every rank calls them in the same order, with the same root and with
  // buffers of the same size, unless it says otherwise.

  /// The same ranks, whose messages are kept apart from this communicator's.
  [[nodiscard]] Comm dup(Site site = Site()) const;
  /// The ranks that give this `color`, which is 0 or more, in order of `key` and then of rank.
  [[nodiscard]] Comm split(int color, int key = 0, Site site = Site()) const;
  /// The ranks on this host.
  [[nodiscard]] Comm split_by_host(Site site = Site()) const;

  void barrier(Site site = Site()) const { run({Kind::barrier}, site); }
  Request ibarrier() const { return start({Kind::barrier}); }

  template <ReceiveBuffer B>
  void broadcast(B&& buffer, int root, Site site = Site()) const {
    run({Kind::broadcast, {}, detail::view_of(buffer), root}, site);
  }
  template <ReceiveBuffer B>
  Request ibroadcast(B&& buffer, int root) const {
    return start({Kind::broadcast, {}, detail::view_of(buffer), root});
  }

  // `all`, `out` and `in` hold one part for each rank, in order. `all` matters only on the root.
  template <SendBuffer B, ReceiveRange All>
  void gather(B&& mine, All&& all, int root, Site site = Site()) const {
    run({Kind::gather, detail::view_of(mine), detail::view_of(all), root}, site);
  }
  template <PlainRange All, ReceiveBuffer B>
  void scatter(All&& all, B&& mine, int root, Site site = Site()) const {
    run({Kind::scatter, detail::view_of(all), detail::view_of(mine), root}, site);
  }
  template <SendBuffer B, ReceiveRange All>
  void allgather(B&& mine, All&& all, Site site = Site()) const {
    run({Kind::allgather, detail::view_of(mine), detail::view_of(all)}, site);
  }
  template <SendBuffer B, ReceiveRange All>
  requires Borrowed<B> Request iallgather(B&& mine, All&& all)
  const { return start({Kind::allgather, detail::view_of(mine), detail::view_of(all)}); }
  /// `out` and `in` may be the same, if they are on every rank.
  template <PlainRange Out, ReceiveRange In>
  void alltoall(Out&& out, In&& in, Site site = Site()) const {
    run(detail::transposition(out, in), site);
  }
  template <PlainRange Out, ReceiveRange In>
  requires Borrowed<Out> Request ialltoall(Out&& out, In&& in)
  const { return start(detail::transposition(out, in)); }

  /// Every rank's elements, however many each has. Empty but on the root.
  template <SendBuffer B>
  [[nodiscard]] std::vector<ElementOf<B>> gather(B&& mine, int root, Site site = Site()) const {
    return concatenate(Kind::gather, mine, root, site);
  }
  template <SendBuffer B>
  [[nodiscard]] std::vector<ElementOf<B>> allgather(B&& mine, Site site = Site()) const {
    return concatenate(Kind::allgather, mine, 0, site);
  }

  // Reductions combine the ranks' buffers element by element, in the order of the ranks. `in` and
  // `out` may be the same. Each also has a form that takes a value and returns the result.

  /// `out` matters only on the root.
  template <SendBuffer In, ResultFor<In> Out, Reduction<In> F>
  void reduce(In&& in, Out&& out, F combine, int root, Site site = Site()) const {
    run(detail::reduction(Kind::reduce, in, out, combine, root), site);
  }
  template <PlainValue T, Reduction<T> F>
  [[nodiscard]] std::optional<T> reduce(T value, F combine, int root, Site site = Site()) const {
    run(detail::reduction(Kind::reduce, value, value, combine, root), site);
    return rank() == root ? std::optional(value) : std::nullopt;
  }

  template <SendBuffer In, ResultFor<In> Out, Reduction<In> F>
  void allreduce(In&& in, Out&& out, F combine, Site site = Site()) const {
    run(detail::reduction(Kind::allreduce, in, out, combine), site);
  }
  template <PlainValue T, Reduction<T> F>
  [[nodiscard]] T allreduce(T value, F combine, Site site = Site()) const {
    run(detail::reduction(Kind::allreduce, value, value, combine), site);
    return value;
  }
  template <SendBuffer In, ResultFor<In> Out, Reduction<In> F>
  requires Borrowed<In> Request iallreduce(In&& in, Out&& out, F combine)
  const {
    auto kept = std::make_unique<detail::Stored<F>>(std::move(combine));
    const auto collective = detail::reduction(Kind::allreduce, in, out, kept->value);
    return start(collective, std::move(kept));
  }
  template <PlainValue T, Reduction<T> F>
  Pending<T> iallreduce(T value, F combine) const {
    auto kept = std::make_unique<detail::Reducing<T, F>>(value, std::move(combine));
    const auto collective =
        detail::reduction(Kind::allreduce, kept->value, kept->value, kept->combine);
    return Pending<T>(start(collective, std::move(kept)));
  }

  /// Over the ranks up to and including this one.
  template <SendBuffer In, ResultFor<In> Out, Reduction<In> F>
  void scan(In&& in, Out&& out, F combine, Site site = Site()) const {
    run(detail::reduction(Kind::scan, in, out, combine), site);
  }
  template <PlainValue T, Reduction<T> F>
  [[nodiscard]] T scan(T value, F combine, Site site = Site()) const {
    run(detail::reduction(Kind::scan, value, value, combine), site);
    return value;
  }
  /// Over the ranks before this one. Rank 0 gets nothing.
  template <SendBuffer In, ResultFor<In> Out, Reduction<In> F>
  void exscan(In&& in, Out&& out, F combine, Site site = Site()) const {
    run(detail::reduction(Kind::exscan, in, out, combine), site);
  }
  template <PlainValue T, Reduction<T> F>
  [[nodiscard]] std::optional<T> exscan(T value, F combine, Site site = Site()) const {
    run(detail::reduction(Kind::exscan, value, value, combine), site);
    return rank() != 0 ? std::optional(value) : std::nullopt;
  }

 private:
  friend detail::Access;
  using Kind = detail::Collective::Kind;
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

  void run(const detail::Collective& collective, Site site) const;
  Request start(const detail::Collective& collective,
                std::unique_ptr<detail::Storage> storage = nullptr) const;

  template <class B>
  std::vector<ElementOf<B>> concatenate(Kind kind, B& mine, int root, Site site) const {
    detail::Collective collective{kind, detail::view_of(mine), {}, root};
    const bool receives = kind == Kind::allgather || rank() == root;
    std::vector<std::size_t> sizes(receives ? static_cast<std::size_t>(size()) : 0,
                                   collective.in.size);
    if constexpr (!PlainValue<B>) {
      run({kind, detail::view_of(collective.in.size), detail::view_of(sizes), root}, site);
      collective.varying = true;
      collective.sizes = sizes.data();
    }
    std::size_t total = 0;
    for (const std::size_t part : sizes) total += part;
    std::vector<ElementOf<B>> all(total / sizeof(ElementOf<B>));
    collective.out = detail::view_of(all);
    run(collective, site);
    return all;
  }

  std::shared_ptr<void> state_;
  int rank_;
  int size_;
};

}  // namespace mprt
