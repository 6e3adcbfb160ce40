// A parameter's whole update, a thread for each weight. solver/update.py has the plain version.

enum Rule { SGD, NESTEROV, ADAGRAD, RMSPROP, ADADELTA, ADAM };
enum Penalty { L2, L1 };

__device__ inline float blend(float& average, float latest, float keep) {
  return average = keep * average + (1 - keep) * latest;
}

// As in update_step.py.
struct UpdateStep {
  int rule, penalty, proximal;
  float grad_scale, rate, decay, momentum, square_decay, delta;
  float mean_correction, square_correction, effective_rate;
};

// `first` and `second` are the history.
KERNEL update(Index count, float* weights, float* grads, float* first, float* second,
              UpdateStep settings) {
  Index i = thread_index();
  if (i >= count) return;
  auto [rule, penalty, proximal, grad_scale, rate, decay, momentum, square_decay, delta,
        mean_correction, square_correction, effective_rate] = settings;
  float w = weights[i], g = grads[i] * grad_scale, h = first[i], square;
  if (proximal) {
    float slope = penalty == L1 ? decay : decay * w;
    square = g * g + slope * slope;
  } else {
    g += decay * (penalty == L1 ? (w > 0) - (w < 0) : w);
    square = g * g;
  }

  float step;
  if (rule == SGD || rule == NESTEROV) {
    float carried = momentum * h;
    h = carried + rate * g;
    step = rule == SGD ? h : (1 + momentum) * h - carried;
  } else if (rule == ADAGRAD || rule == RMSPROP) {
    h = rule == ADAGRAD ? h + square : blend(h, square, square_decay);
    effective_rate = rate / (sqrtf(h) + delta);
    step = effective_rate * g;
  } else if (rule == ADADELTA) {
    float ratio = sqrtf((second[i] + delta) / (blend(h, g * g, momentum) + delta));
    float move = ratio * g;
    blend(second[i], move * move, momentum);
    step = rate * move, effective_rate = rate * ratio;
  } else {
    float root = sqrtf(blend(second[i], square, square_decay));
    effective_rate = rate * square_correction / (root + delta);
    step = effective_rate * mean_correction * blend(h, g, momentum);
  }

  w -= step;
  if (proximal) {
    float pull = effective_rate * decay;
    w = penalty == L1 ? w - (w > pull ? pull : w < -pull ? -pull : w) : w / (1 + pull);
  }
  weights[i] = w, grads[i] = step, first[i] = h;
}
