// Generated code calls these two of real_math.cc near their negative roots.
#pragma once

namespace tilerun::eval {

double Lgamma(double x);
double Digamma(double x);

}  // namespace tilerun::eval
