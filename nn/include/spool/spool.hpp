// All of Spool but files (<spool/io.hpp>), Eigen (<spool/eigen.hpp>) and fmt (<spool/format.hpp>).
#pragma once
#include <spool/autograd/grad.hpp>
#include <spool/compiler/compile.hpp>
#include <spool/core/from_memory.hpp>
#include <spool/core/settings.hpp>
#include <spool/core/tensor.hpp>
#include <spool/ops/attention.hpp>
#include <spool/ops/conv.hpp>
#include <spool/ops/create.hpp>
#include <spool/ops/loss.hpp>
#include <spool/ops/norm.hpp>
#include <spool/ops/pad.hpp>
#include <spool/ops/pool.hpp>
#include <spool/ops/reduce.hpp>
#include <spool/ops/softmax.hpp>
#include <spool/ops/sort.hpp>
#include <spool/ops/views.hpp>
