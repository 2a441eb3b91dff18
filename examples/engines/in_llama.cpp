// SmolLM2 in llama.cpp, with its own RMSNorm and with normkit's: ./dev example llama
//
// The change to the engine is normkit_rms_norm_mul. In a source tree it replaces the body of
// ggml_compute_forward_rms_norm_mul_fused. Here the engine is a stock binary, so this program
// defines that symbol, and the dynamic linker prefers it to ggml's.
#include <dlfcn.h>
#include <llama.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <normkit/normkit.hpp>
#include <string>
#include <vector>

// The start of a struct that ggml keeps to itself.
struct ggml_compute_params {
  int ith, nth;
};

namespace {

namespace nk = normkit;

// ggml lists the innermost axis first, and counts strides in bytes. Its norms have contiguous rows.
nk::View<float> rows_of(const ggml_tensor* tensor) {
  GGML_ASSERT(tensor->ne[2] * tensor->ne[3] == 1);  // a QK-norm would pass these axes too
  return nk::view_as<float>(tensor->data, {tensor->ne[1], tensor->ne[0]},
                            {tensor->nb[1] / sizeof(float), 1});
}

// Every thread of the engine enters, and does its own share of the rows.
void normkit_rms_norm_mul(const ggml_compute_params* params, ggml_tensor* norm, ggml_tensor* mul) {
  float epsilon = 0;
  std::memcpy(&epsilon, norm->op_params, sizeof epsilon);
  const ggml_tensor* const weight = mul->src[mul->src[0] == norm ? 1 : 0];
  nk::RMSNorm<float>{epsilon}(rows_of(norm->src[0]),
                              nk::view_as<float>(weight->data, {weight->ne[0]}), rows_of(mul),
                              nk::part(params->ith, params->nth));
}

// All below compares the two.

using Clock = std::chrono::steady_clock;
using Operator = decltype(&normkit_rms_norm_mul);
constexpr int most_threads = 2, new_tokens = 16, rounds = 3;

Operator current_norm;
struct alignas(64) {
  Clock::duration in_norms;
} thread_time[most_threads];

struct Times {
  std::vector<double> norms, whole;  // microseconds for each step
};

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

[[noreturn]] void fail(const char* why) {
  std::fprintf(stderr, "%s\n", why);
  std::exit(1);
}

// Feeds the tokens, and returns the likeliest next one.
llama_token step(llama_context* context, std::vector<llama_token> tokens, Times& times) {
  for (auto& thread : thread_time) thread.in_norms = {};
  const auto start = Clock::now();
  if (llama_decode(context, llama_batch_get_one(tokens.data(), static_cast<int>(tokens.size()))))
    fail("llama_decode failed");
  const float* const logits = llama_get_logits_ith(context, -1);
  using Microseconds = std::chrono::duration<double, std::micro>;
  times.whole.push_back(Microseconds(Clock::now() - start).count());
  Clock::duration slowest{};
  for (const auto& thread : thread_time) slowest = std::max(slowest, thread.in_norms);
  if (slowest == Clock::duration{}) fail("This build of llama.cpp does not call the operator.");
  times.norms.push_back(Microseconds(slowest).count());
  const int count = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
  return static_cast<llama_token>(std::max_element(logits, logits + count) - logits);
}

void report(const char* phase, int threads, const std::array<Times, 2>& times) {
  const double stock = median(times[0].norms), ours = median(times[1].norms);
  const double stock_whole = median(times[0].whole), ours_whole = median(times[1].whole);
  std::printf("%-9s %7d %9.0f %9.0f %6.2f %10.1f %9.1f %6.3f %9.3f%%\n", phase, threads, stock,
              ours, stock / ours, stock_whole / 1e3, ours_whole / 1e3, stock_whole / ours_whole,
              100 * (stock - ours) / stock_whole);
}

// The two engines take turns at every step. Returns the tokens on which they agree.
std::vector<llama_token> compare(llama_model* model, const std::vector<llama_token>& prompt,
                                 int threads) {
  const auto stock =
      reinterpret_cast<Operator>(dlsym(RTLD_NEXT, "ggml_compute_forward_rms_norm_mul_fused"));
  if (stock == nullptr) fail("This llama.cpp has no fused RMSNorm. Build 9222 has one.");
  const std::array<Operator, 2> norms = {stock, normkit_rms_norm_mul};
  llama_context_params options = llama_context_default_params();
  options.n_ctx = 256;
  options.n_threads = options.n_threads_batch = threads;
  const std::array contexts = {llama_init_from_model(model, options),
                               llama_init_from_model(model, options)};
  std::array<Times, 2> reading, decoding;
  const auto both = [&](const std::vector<llama_token>& tokens, std::array<Times, 2>& times) {
    std::array<llama_token, 2> next{};
    for (std::size_t k = 0; k < 2; ++k) {
      current_norm = norms[k];
      next[k] = step(contexts[k], tokens, times[k]);
    }
    if (next[0] != next[1]) fail("The tokens differ.");
    return next[0];
  };
  std::vector<llama_token> answer;
  for (int round = 0; round < rounds; ++round) {
    for (llama_context* context : contexts) llama_memory_clear(llama_get_memory(context), true);
    answer = {both(prompt, reading)};
  }
  while (answer.size() < new_tokens) answer.push_back(both({answer.back()}, decoding));
  for (llama_context* context : contexts) llama_free(context);
  report("prompt", threads, reading);
  report("decoding", threads, decoding);
  return answer;
}

}  // namespace

extern "C" void ggml_compute_forward_rms_norm_mul_fused(const ggml_compute_params* params,
                                                        ggml_tensor* norm, ggml_tensor* mul) {
  Clock::now();  // brings the clock's own code into the cache
  const auto start = Clock::now();
  current_norm(params, norm, mul);
  thread_time[params->ith].in_norms += Clock::now() - start;
}

int main(int argc, char** argv) {
  if (argc < 2) fail("usage: in_llama MODEL.gguf [PROMPT]");
  const std::string text = argc > 2
                               ? argv[2]
                               : "Deep networks train faster when the inputs of each layer are "
                                 "normalized. The most common way to do this is";
  llama_log_set([](ggml_log_level level, const char* line,
                   void*) { level == GGML_LOG_LEVEL_ERROR&& std::fputs(line, stderr); },
                nullptr);
  llama_backend_init();
  llama_model* const model = llama_model_load_from_file(argv[1], llama_model_default_params());
  if (model == nullptr) fail("The model did not load.");
  const llama_vocab* const vocabulary = llama_model_get_vocab(model);
  std::vector<llama_token> prompt(200), answer;
  const int length = llama_tokenize(vocabulary, text.data(), static_cast<int>(text.size()),
                                    prompt.data(), static_cast<int>(prompt.size()), true, false);
  if (length <= 0) fail("The prompt must have 1 to 200 tokens.");
  prompt.resize(static_cast<std::size_t>(length));

  std::printf("A prompt of %d tokens, and normkit on %s. Medians of one step:\n\n", length,
              nk::backend());
  std::puts(
      "                  ---- us in the norms ----  --- ms in the whole model, and share saved");
  std::puts("          threads     stock   normkit   lead      stock   normkit   lead");
  for (int threads = 1; threads <= most_threads; ++threads)
    answer = compare(model, prompt, threads);

  std::printf("\nBoth give the same %d tokens: %s", new_tokens, text.c_str());
  for (const llama_token token : answer) {
    char piece[256];
    std::printf("%.*s", llama_token_to_piece(vocabulary, token, piece, sizeof piece, 0, false),
                piece);
  }
  std::puts("");
  llama_model_free(model);
}
