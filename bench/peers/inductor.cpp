// The kernels of torch.compile, through an embedded Python. inductor.py compiles and replays them.
#include <Python.h>

#include <memory>
#include <stdexcept>

#include "harness/report.hpp"

namespace bench {
namespace {

using Object = std::shared_ptr<PyObject>;

// Once Python is loaded, the autograd of the eager peer refuses a thread that holds this.
struct Lock {
  PyGILState_STATE state = PyGILState_Ensure();
  ~Lock() { PyGILState_Release(state); }
};

void release(PyObject* object) {
  const Lock lock;
  Py_DecRef(object);
}

Object checked(PyObject* result) {
  if (result != nullptr) return {result, release};
  PyErr_Print();
  throw std::runtime_error("torch.compile failed; --only can leave it out");
}

void start_python() {
  if (Py_IsInitialized() != 0) return;
  setenv("PYTHONHOME", PEERS_PREFIX, 1);
  setenv("PYTHONPATH", SCRIPT_FOLDER, 1);
  Py_InitializeEx(0);
  PyEval_SaveThread();
}

Object compiled(const Job& job) {
  start_python();
  const Lock lock;
  const Object script = checked(PyImport_ImportModule("inductor"));
  const auto at = [](const void* data) { return reinterpret_cast<std::intptr_t>(data); };
  return checked(PyObject_CallMethod(
      script.get(), "Kernels", "ss(LLL)id{sLsLsLsLsLsLsL}",
      op_names[static_cast<int>(job.op)].c_str(), dtype_names[static_cast<int>(job.dtype)].c_str(),
      job.rows, job.width, job.inner, job.threads, job.epsilon, "x", at(job.x), "other",
      at(job.other), "weight", at(job.weight), "bias", at(job.bias), "out", at(job.out), "mean",
      at(job.mean), "rstd", at(job.rstd)));
}

Run prepare(const Job& job) {
  const bool has_op = job.is_plain_or_convention() || job.op == Op::add_rms ||
                      (job.is_group() && job.width % channel_groups == 0);
  if (!has_op || job.dtype == Dtype::f64) return {};
  // Compiled by the first call, which is not timed, so that listing the job costs nothing.
  const auto kernels = std::make_shared<Object>();
  return {[&job, kernels] {
            if (!*kernels) *kernels = compiled(job);
            const Lock lock;
            if (PyObject_CallNoArgs(kernels->get()) == nullptr) checked(nullptr);
          },
          [kernels] {
            const Lock lock;
            checked(PyObject_CallMethod(kernels->get(), "fetch", nullptr));
          }};
}

const bool entered = enter({"torch.compile", Kind::peer, prepare});

}  // namespace
}  // namespace bench
