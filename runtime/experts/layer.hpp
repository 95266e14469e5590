// A mixture-of-experts layer, as grouped products with small kernels around them.
#pragma once

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "api/device.hpp"
#include "gemmsmith/experts/arguments.hpp"
#include "select/plan.hpp"

namespace gemmsmith {

class ExpertLayer {
 public:
  struct Product {
    Call call;
    Plan plan;
  };

  // Checks and plans the forward pass or, with `gradients`, the backward one. Without a workspace
  // it can only say what it needs.
  ExpertLayer(gemmsmith_device& device, const gemmsmith_layer& layer,
              const gemmsmith_gradients* gradients, void* workspace);

  i64 workspace_bytes() const { return used_ + product_bytes_ + WorkspaceLayout::kAlignment; }
  std::span<const Product> products() const { return products_; }
  void run(void* stream) const;

 private:
  // A product, or else a helper with its arguments.
  struct Step {
    Role role;
    i64 blocks_or_product;
    std::variant<MixArguments, RouteArguments, GateArguments, QuantiseArguments> arguments;
  };

  void check();
  void forward();
  const char* gate_epilogue() const;
  void backward(const gemmsmith_gradients& gradients);

  char* temporary(i64 bytes);
  gemmsmith_matrix sorted_rows(i64 columns, void* data = nullptr);
  Rows rows_of(const gemmsmith_matrix& matrix, i64 rows, i64 columns, const char* name,
               bool writes);
  void claim(const void* data, i64 bytes, const char* name, bool writes);

  MixArguments mixing(Rows source, Rows target, bool gathers) const;
  void mix(const MixArguments& arguments);
  void gate(Rows preactivation, Rows hidden, Rows of_preactivation, float* of_weights);
  std::optional<QuantiseArguments> in_fp8(gemmsmith_problem& problem, const gemmsmith_array& scales,
                                          Rows source, bool gathers);
  void quantise(const std::optional<QuantiseArguments>& arguments);
  void route(Rows tokens, Rows sorted, bool copies);
  bool gathers_in_loads(Product& product, gemmsmith_problem problem, const gemmsmith_matrix& tokens,
                        const char* epilogue = nullptr) const;
  gemmsmith_call call_of(const gemmsmith_problem& problem, gemmsmith_grouping grouping,
                         const char* epilogue) const;
  // Nothing, if the product has no output.
  std::optional<Product> planned(const gemmsmith_problem& problem, gemmsmith_grouping grouping,
                                 const char* epilogue = nullptr) const;
  void add(const std::optional<Product>& product);
  void multiply(const gemmsmith_problem& problem, gemmsmith_grouping grouping) {
    add(planned(problem, grouping));
  }

  gemmsmith_device& device_;
  const gemmsmith_layer layer_;
  char* base_;
  i64 used_ = 0, product_bytes_ = 0;
  Routing routing_{};
  RowGroups row_groups_{};
  Rows weights_{};
  std::vector<Step> steps_;
  std::vector<Product> products_;
  std::vector<Region> memory_;  // all that the helpers touch
};

}  // namespace gemmsmith
