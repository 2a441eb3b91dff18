// ONNX Runtime's norms, each as a model of one node. It has them for the forward, and not in bf16.
// The tensors are bound beforehand, so what remains beside the kernel is one Session::Run.
#include <onnxruntime/core/session/onnxruntime_cxx_api.h>

#include <memory>

#include "harness/job.hpp"

namespace bench {
namespace {

struct Port {
  std::string name;
  void* data;
  std::vector<Index> shape;
};

class OneNode {
 public:
  explicit OneNode(const Job& job) : job_(job) {
    const std::vector<Index> rows = {job.rows, job.width};
    std::vector<Port> inputs = {{"x", job.x, rows}, {"weight", job.weight, {job.width}}};
    std::vector<Port> outputs = {{"y", job.out, rows}};
    if (job.op == Op::layer) inputs.push_back({"bias", job.bias, {job.width}});
    const bool adds = job.op == Op::add_rms;
    if (adds) {
      inputs.insert(inputs.begin() + 1, {"residual", job.other, rows});
      outputs.push_back({"sum", job.side, rows});
    }

    const auto epsilon = static_cast<float>(job.epsilon);
    std::vector<Ort::OpAttr> attributes;
    attributes.emplace_back("epsilon", &epsilon, 1, ORT_OP_ATTR_FLOAT);
    std::vector<std::string> input_names, output_names = {"y"};
    input_names.reserve(inputs.size());
    for (const Port& port : inputs) input_names.push_back(port.name);
    if (adds) output_names.insert(output_names.end(), {"", "", "sum"});
    Ort::Node node(adds                  ? "SkipSimplifiedLayerNormalization"
                   : job.op == Op::layer ? "LayerNormalization"
                                         : "RMSNormalization",
                   adds ? "com.microsoft" : "", "norm", input_names, output_names, attributes);
    Ort::Graph graph;
    std::vector<Ort::ValueInfo> input_types = described(inputs), output_types = described(outputs);
    graph.SetInputs(input_types);
    graph.SetOutputs(output_types);
    graph.AddNode(node);
    Ort::Model model({{"", 23}, {"com.microsoft", 1}});
    model.AddGraph(graph);

    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(job.threads);
    session_ = Ort::Session(environment_, model, options);
    binding_ = Ort::IoBinding(session_);
    for (const Port& port : inputs) binding_.BindInput(port.name.c_str(), tensor(port));
    for (const Port& port : outputs) binding_.BindOutput(port.name.c_str(), tensor(port));
  }

  void run() { session_.Run(run_options_, binding_); }

 private:
  ONNXTensorElementDataType type() const {
    return job_.dtype == Dtype::f32 ? ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT
                                    : ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16;
  }

  std::vector<Ort::ValueInfo> described(const std::vector<Port>& ports) const {
    std::vector<Ort::ValueInfo> all;
    for (const Port& port : ports) {
      const Ort::TensorTypeAndShapeInfo tensor(type(), port.shape);
      all.emplace_back(port.name, Ort::TypeInfo::CreateTensorInfo(tensor.GetConst()).GetConst());
    }
    return all;
  }

  Ort::Value tensor(const Port& port) const {
    const Index bytes = (port.shape.size() == 1 ? job_.width : job_.size()) * job_.element_bytes();
    return Ort::Value::CreateTensor(
        Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault), port.data, bytes,
        port.shape.data(), port.shape.size(), type());
  }

  const Job& job_;
  Ort::Env environment_{ORT_LOGGING_LEVEL_ERROR};
  Ort::Session session_{nullptr};
  Ort::IoBinding binding_{nullptr};
  Ort::RunOptions run_options_;
};

Run prepare(const Job& job) {
  const bool has_op = (job.is_plain() && !job.is_backward()) || job.op == Op::add_rms;
  if (!has_op || (job.dtype != Dtype::f32 && job.dtype != Dtype::f16)) return {};
  return {[model = std::make_shared<OneNode>(job)] { model->run(); }};
}

const bool entered = enter({"ONNX Runtime", Kind::peer, prepare});

}  // namespace
}  // namespace bench
