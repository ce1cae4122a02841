#include "tasks/text/decoder.h"

#include <chrono>
#include <cmath>

#include "tasks/common/error.h"
#include "tasks/common/scores.h"

namespace ingot::tasks {
namespace {

// A GPU runs this long between the host's looks at it: too short to see, yet long beside a wait.
constexpr std::chrono::duration<double> kBurstTime(0.012);
constexpr size_t kLongestBurst = 16;
// A GPU records a graph for each length of chunk, so let there be few.
constexpr size_t kGpuRowMultiple = 16;

Tensor view_of(const std::vector<int64_t>& values) {
  return Tensor::view(values.data(), {std::ssize(values)});
}

Tensor::Shape fixed_shape(const ingot_tensor_info& info, int rank) {
  constexpr int64_t kLargestSize = 1 << 24;
  const auto is_sound = [](int64_t size) { return size >= 2 && size <= kLargestSize; };
  if (info.rank != rank || !std::all_of(info.max_shape, info.max_shape + rank, is_sound)) {
    stop(INGOT_BAD_FILE, "'{}' does not have the shape that a language model needs", info.name);
  }
  return {info.max_shape, info.max_shape + rank};
}

bool is_same(const Block& a, const Block& b) {
  const size_t bytes = a.features.byte_count();
  return a.start == b.start && bytes == b.features.byte_count() &&
         std::memcmp(a.features.raw().data, b.features.raw().data, bytes) == 0;
}

}  // namespace

Decoder::Decoder(ingot_model* model)
    : runner_(model, {"generate"}),
      prefill_(runner_.method("prefill")),
      decode_(runner_.method("decode")),
      sample_(runner_.method("sample")),
      blocks_are_two_way_(runner_.settings()["media"]["is_two_way"].flag(false)) {
  const Tensor::Shape history = fixed_shape(runner_.input_info(decode_, 0), 1);
  const Tensor::Shape logits = fixed_shape(runner_.output_info(decode_, 0), 1);
  sizes_.context = history[0] - 1;
  sizes_.vocabulary = logits[0];
  sizes_.chunk = fixed_shape(runner_.input_info(prefill_, 1), 1)[0];
  history_ = runner_.allocate(INGOT_INT64, history);
  noise_ = runner_.allocate(INGOT_FLOAT32, history);
  logits_ = runner_.allocate(INGOT_FLOAT32, logits);
  controls_ = runner_.allocate(INGOT_FLOAT32, {4});
  host_logits_.resize(sizes_.vocabulary);
  if (!runner_.has_method("encode")) return;

  encode_ = runner_.method("encode");
  const ingot_tensor_info embeddings = runner_.output_info(encode_, 0);
  embeddings_ =
      runner_.allocate(static_cast<ingot_dtype>(embeddings.dtype), fixed_shape(embeddings, 2));
  sizes_.block_rows = embeddings.max_shape[0];
  if (sizes_.block_rows > sizes_.chunk) stop(INGOT_BAD_FILE, "the model's chunk holds no image");
}

void Decoder::check(const Prompt& prompt) const {
  const Tokens& tokens = prompt.tokens;
  if (tokens.empty()) stop(INGOT_BAD_INPUT, "the prompt is empty");
  if (tokens.size() >= sizes_.context) {
    stop(INGOT_BAD_INPUT,
         "the prompt is too long: it has {} tokens, and the model's context holds {}, the reply "
         "included. Shorten it, or export the model with a larger --context",
         tokens.size(), sizes_.context);
  }
  auto block = prompt.blocks.begin();
  for (size_t at = 0; at < tokens.size(); ++at) {
    if (block != prompt.blocks.end() && block->start == at) {
      at += sizes_.block_rows - 1;
      ++block;
    } else if (static_cast<size_t>(tokens[at]) >= sizes_.vocabulary) {
      stop(INGOT_BAD_INPUT, "the token {} is not among the model's {}", tokens[at],
           sizes_.vocabulary);
    }
  }
}

void Decoder::forget() {
  tokens_.clear();
  blocks_.clear();
  cached_ = 0;
}

// The last token is always read again, for its logits.
size_t Decoder::reusable(const Prompt& prompt) const {
  const size_t most = std::min(cached_, prompt.tokens.size() - 1);
  size_t count = 0;
  while (count < most && tokens_[count] == prompt.tokens[count]) ++count;

  const auto [ours, theirs] = std::ranges::mismatch(blocks_, prompt.blocks, is_same);
  if (ours != blocks_.end()) count = std::min(count, ours->start);
  if (theirs != prompt.blocks.end()) count = std::min(count, theirs->start);
  for (const Block& block : prompt.blocks) {
    if (count < block.start + sizes_.block_rows) return std::min(count, block.start);
  }
  return count;
}

std::optional<size_t> Decoder::prefill(const Prompt& prompt,
                                       const std::atomic<bool>& is_cancelled) {
  if (is_cache_spoilt_) {
    forget();
    runner_.reset();
    is_cache_spoilt_ = false;
  }
  const size_t reused = reusable(prompt);
  tokens_ = prompt.tokens;
  blocks_ = prompt.blocks;
  cached_ = reused;
  delivered_ = tokens_.size();

  // A chunk holds at most one block, and all of it.
  auto block = std::ranges::lower_bound(blocks_, reused, {}, &Block::start);
  while (cached_ < tokens_.size()) {
    if (is_cancelled) return std::nullopt;
    size_t end = std::min(cached_ + sizes_.chunk, tokens_.size());
    const bool has_block = block != blocks_.end() && block->start + sizes_.block_rows <= end;
    const Block* inside = has_block ? &*block++ : nullptr;
    if (block != blocks_.end()) end = std::min(end, block->start);
    read_chunk(prompt, cached_, end, inside);
    cached_ = end;
  }
  return reused;
}

void Decoder::read_chunk(const Prompt& prompt, size_t start, size_t end, const Block* block) {
  const size_t multiple = runner_.is_on_gpu() ? kGpuRowMultiple : 1;
  const size_t count = end - start;
  const size_t padded =
      std::clamp<size_t>((count + multiple - 1) / multiple * multiple, 2, sizes_.chunk);

  std::vector<int64_t> positions(count);
  std::vector<int64_t> ends(count);
  std::vector<int64_t> rows(count, -1);
  for (size_t i = 0; i < count; ++i) {
    positions[i] = static_cast<int64_t>(start + i);
    ends[i] = positions[i] + 1;
  }
  for (size_t row = 0; block != nullptr && row < sizes_.block_rows; ++row) {
    const size_t i = block->start - start + row;
    rows[i] = static_cast<int64_t>(row);
    if (blocks_are_two_way_) ends[i] = static_cast<int64_t>(block->start + sizes_.block_rows);
  }
  // Padding repeats the last row, since later places may hold what a refused call left there.
  for (std::vector<int64_t>* column : {&positions, &ends, &rows}) {
    column->resize(padded, int64_t{column->back()});
  }

  const std::vector<int64_t> last = {static_cast<int64_t>(count) - 1};
  std::vector<Tensor> inputs = {history_.tensor(), view_of(positions), view_of(last)};
  if (sizes_.block_rows > 0) {
    inputs.insert(inputs.end(), {view_of(ends), view_of(rows), embeddings_.tensor()});
  }
  write_history(std::span(prompt.tokens).subspan(start, count), start);
  if (block != nullptr) runner_.call(encode_, {block->features}, {embeddings_.tensor()});
  runner_.call(prefill_, inputs, std::span(&logits_.tensor(), 1));
}

void Decoder::write_history(std::span<const Token> tokens, size_t start) {
  const std::vector<int64_t> wide(tokens.begin(), tokens.end());
  history_.write(std::span(wide), start);
}

void Decoder::set_sampling(const Sampling& sampling) {
  sampling_ = sampling;
  if (!runner_.is_on_gpu() || sampling.takes_best()) return;
  // The graph takes a limit that nothing reaches to mean none.
  const float top_k = sampling.top_k == 0 ? INFINITY : static_cast<float>(sampling.top_k);
  const float top_p = sampling.top_p == 1 ? INFINITY : sampling.top_p;
  const std::vector<float> controls = {sampling.temperature, top_k, top_p,
                                       sampling.repetition_penalty};
  controls_.write(std::span(controls));
  std::vector<float> noise(sizes_.context + 1);
  for (size_t position = 0; position < noise.size(); ++position) {
    noise[position] = sampling.noise_at(position);
  }
  noise_.write<float>(noise);
}

Token Decoder::next(size_t wanted) {
  if (delivered_ == tokens_.size()) {
    if (runner_.is_on_gpu() || sampling_.takes_best()) {
      extend_on_device(runner_.is_on_gpu() ? std::min(wanted, burst_) : 1);
    } else {
      extend_on_host();
    }
  }
  return static_cast<Token>(checked_choice(tokens_[delivered_++]));
}

void Decoder::step() {
  runner_.call(decode_, {history_.tensor()}, {logits_.tensor()});
  ++cached_;
}

void Decoder::sample_on_device() {
  if (sampling_.takes_best()) return;  // as the last call did
  runner_.call(sample_, {history_.tensor(), logits_.tensor(), controls_.tensor(), noise_.tensor()});
}

void Decoder::extend_on_device(size_t count) {
  const auto began = std::chrono::steady_clock::now();
  const bool follows_prefill = cached_ == tokens_.size();
  std::vector<int64_t> drawn(follows_prefill ? 1 : count);
  for (size_t i = 0; i < drawn.size(); ++i) {
    if (!follows_prefill) step();
    sample_on_device();
  }
  history_.read(std::span(drawn), tokens_.size());
  for (const int64_t token : drawn) tokens_.push_back(static_cast<Token>(token));
  // The reply may end before it reaches a refused token.
  if (std::ranges::min(drawn) < 0) distrust_cache();
  if (follows_prefill) return;

  const double steps = kBurstTime * count / (std::chrono::steady_clock::now() - began);
  burst_ = static_cast<size_t>(std::clamp<double>(steps, 1, kLongestBurst));
}

void Decoder::extend_on_host() {
  if (cached_ < tokens_.size()) step();
  const Token token = sampler_.draw(logits(), tokens_, sampling_);
  write_history({&token, 1}, tokens_.size());
  tokens_.push_back(token);
}

void Decoder::feed(Token token) {
  write_history({&token, 1}, tokens_.size());
  tokens_.push_back(token);
  step();
}

std::span<float> Decoder::logits() {
  logits_.read(std::span(host_logits_));
  check_scores(host_logits_);
  return host_logits_;
}

}  // namespace ingot::tasks
