// A GPU or a simulator, with the kernel library of its architecture.
#pragma once

#include "backends/backend.hpp"
#include "library/library.hpp"

struct gemmsmith_device {
  gemmsmith_device(std::unique_ptr<gemmsmith::Backend> opened, bool simulated, const char* folder)
      : backend(std::move(opened)),
        library(backend->architecture(), simulated, folder),
        compute_units(backend->compute_units(library.table())),
        xcds(backend->xcds(library.table())) {
    backend->attach(library.table());
  }

  std::unique_ptr<gemmsmith::Backend> backend;
  gemmsmith::Library library;
  int compute_units;
  int xcds;
};
