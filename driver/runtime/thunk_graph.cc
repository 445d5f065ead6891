#include "driver/runtime/thunk_graph.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <random>
#include <utility>

#include "base/status.h"

namespace tilerun::runtime {
namespace {

using Clock = std::chrono::steady_clock;

// Another thread would take about as long to fetch a shorter strand's inputs as to run it.
constexpr double kLeastHandedSeconds = 4e-6;
// A graph must save this much time, and this share of it, to pay for waking a worker and for
// leaving the order that was planned for the cache.
constexpr double kLeastGainSeconds = 20e-6;
constexpr double kLeastGainShare = 0.03;

// Thunks that each keep all threads busy would only crowd each other out of the caches.
void KeepWideOnesInOrder(std::span<const Estimate> estimates, int threads, Predecessors& order) {
  int last = -1;
  for (int thunk = 0; thunk < std::ssize(order); ++thunk) {
    if (estimates[thunk].threads < threads) continue;
    std::vector<int>& earlier = order[thunk];
    const auto place = std::ranges::lower_bound(earlier, last);
    if (last >= 0 && (place == earlier.end() || *place != last)) earlier.insert(place, last);
    last = thunk;
  }
}

// Drops the edges that others imply, as far as a short search finds them.
void DropImpliedEdges(Predecessors& order) {
  constexpr int kMostVisits = 64;
  std::vector<int> reached_from(order.size(), -1);
  std::vector<int> found;
  for (int thunk = 0; thunk < std::ssize(order); ++thunk) {
    std::vector<int>& earlier = order[thunk];
    if (earlier.size() < 2) continue;
    found.assign(earlier.rbegin(), earlier.rend());
    for (size_t visit = 0; visit < std::min(found.size(), earlier.size() + kMostVisits); ++visit) {
      for (const int before : order[found[visit]]) {
        if (before >= earlier.front() && std::exchange(reached_from[before], thunk) != thunk) {
          found.push_back(before);
        }
      }
    }
    std::erase_if(earlier, [&](int before) { return reached_from[before] == thunk; });
  }
}

// A thunk joins the strand of its only predecessor, if it is that one's only successor.
std::vector<std::vector<int>> FormStrands(const Predecessors& order, std::vector<int>& strand_of) {
  std::vector<int> successors(order.size());
  for (const std::vector<int>& earlier : order) {
    for (const int before : earlier) ++successors[before];
  }
  std::vector<std::vector<int>> strands;
  for (const std::vector<int>& earlier : order) {
    const bool joins = earlier.size() == 1 && successors[earlier[0]] == 1;
    const int strand = joins ? strand_of[earlier[0]] : static_cast<int>(strands.size());
    if (!joins) strands.emplace_back();
    strands[strand].push_back(static_cast<int>(strand_of.size()));
    strand_of.push_back(strand);
  }
  return strands;
}

absl::Status ExecuteUnlessCancelled(const Thunk& thunk, RunContext& run) {
  return run.IsCancelled() ? RunCancelled() : CatchAll([&] { return thunk.Execute(run); });
}

}  // namespace

std::optional<ThunkGraph> ThunkGraph::Plan(ThunkList thunks, std::span<const Estimate> estimates,
                                           int threads) {
  const auto seconds_of = [&](const Estimate& estimate) {
    return estimate.seconds /
           static_cast<double>(std::clamp<int64_t>(estimate.threads, 1, threads));
  };
  double as_list = 0;
  double narrow = 0;
  for (const Estimate& estimate : estimates) {
    as_list += seconds_of(estimate);
    if (estimate.threads < threads) narrow += seconds_of(estimate);
  }
  const double least_gain = std::max(kLeastGainSeconds, kLeastGainShare * as_list);
  if (narrow < least_gain) return std::nullopt;

  Predecessors order = OrderByAccesses(thunks);
  KeepWideOnesInOrder(estimates, threads, order);
  DropImpliedEdges(order);
  ThunkGraph planned;
  planned.thunks_ = thunks;
  std::vector<int> strand_of;
  planned.strands_ = FormStrands(order, strand_of);

  // Only the strands that other threads may take can save time.
  double handed = 0;
  std::vector<double> ends;
  for (const std::vector<int>& strand : planned.strands_) {
    double seconds = 0;
    for (const int thunk : strand) seconds += seconds_of(estimates[thunk]);
    const bool is_light = seconds < kLeastHandedSeconds;
    if (is_light) seconds = 0;
    std::vector<int> earlier;
    double start = 0;
    for (const int before : order[strand[0]]) {
      start = std::max(start, ends[earlier.emplace_back(strand_of[before])]);
    }
    planned.graph_.Add(earlier, is_light);
    ends.push_back(start + seconds);
    handed += seconds;
  }
  if (handed - std::ranges::max(ends) < least_gain) return std::nullopt;
  return planned;
}

absl::Status ThunkGraph::Execute(RunContext& run) const {
  const Clock::time_point began = Clock::now();
  // A trace is for other threads than this machine's.
  if (run.is_plain() && backoff_->Skips()) {
    for (const auto& thunk : thunks_) TILERUN_RETURN_IF_ERROR(ExecuteUnlessCancelled(*thunk, run));
    backoff_->NoteList(Clock::now() - began);
    return absl::OkStatus();
  }
  Backoff::Duration work = {};
  TILERUN_RETURN_IF_ERROR(ExecuteGraph(run, work));
  backoff_->NoteGraph(Clock::now() - began, work);
  return absl::OkStatus();
}

absl::Status ThunkGraph::ExecuteGraph(RunContext& run, Backoff::Duration& work) const {
  std::atomic<int64_t> ticks = 0;
  std::atomic<int> first_failed = static_cast<int>(thunks_.size());
  std::mutex mutex;  // Guards `failure`, and the writes of `first_failed`.
  absl::Status failure;
  graph_.Run([&](int node) {
    const Clock::time_point began = Clock::now();
    for (const int thunk : strands_[node]) {
      if (thunk > first_failed.load(std::memory_order_relaxed)) return;
      absl::Status status = ExecuteUnlessCancelled(*thunks_[thunk], run);
      if (status.ok()) continue;
      const std::scoped_lock lock(mutex);
      if (thunk > first_failed) return;
      first_failed = thunk;
      failure = std::move(status);
    }
    ticks += Backoff::Duration(Clock::now() - began).count();
  });
  work = Backoff::Duration(ticks);
  return failure;
}

absl::Status ExecuteShuffled(ThunkList thunks, const Predecessors& order, uint64_t seed,
                             RunContext& run) {
  tasks::Graph graph;
  std::vector<int> ready;
  for (const std::vector<int>& earlier : order) {
    if (const int thunk = graph.Add(earlier, false); earlier.empty()) ready.push_back(thunk);
  }
  std::vector<int> ended_before(thunks.size());
  std::mt19937_64 random(seed);
  while (!ready.empty()) {
    std::swap(ready[random() % ready.size()], ready.back());
    const int thunk = ready.back();
    ready.pop_back();
    TILERUN_RETURN_IF_ERROR(ExecuteUnlessCancelled(*thunks[thunk], run));
    for (const int next : graph.nodes()[thunk].successors) {
      if (++ended_before[next] == graph.nodes()[next].predecessor_count) ready.push_back(next);
    }
  }
  return absl::OkStatus();
}

}  // namespace tilerun::runtime
