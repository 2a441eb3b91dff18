// Reads the files under tests/data, whose README gives the format.
#pragma once

#include <fstream>
#include <map>
#include <stdexcept>

#include "support/tensor.hpp"

namespace test {

inline std::map<std::string, Tensor> read_capture(const std::string& name) {
  const std::string path = NORMKIT_TEST_DATA "/" + name + ".bin";
  std::ifstream file(path, std::ios::binary);
  struct {
    char name[16];
    std::int32_t dtype;
    std::int32_t rank;
  } header{};
  std::map<std::string, Tensor> tensors;
  while (file.read(reinterpret_cast<char*>(&header), sizeof header)) {
    Shape shape(header.rank);
    file.read(reinterpret_cast<char*>(shape.data()), header.rank * Index{sizeof(Index)});
    const Tensor tensor(static_cast<Dtype>(header.dtype), shape);
    if (!file.read(tensor.data, tensor.size() * bytes_of(tensor.dtype))) {
      throw std::runtime_error(path + " is cut short");
    }
    tensors[header.name] = tensor;
  }
  if (tensors.empty()) throw std::runtime_error("cannot read " + path);
  return tensors;
}

}  // namespace test
