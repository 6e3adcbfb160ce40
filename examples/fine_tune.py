"""Trains on the digits 0 to 4, then keeps that body and gives it a new head for 5 to 9."""

from pycaffe_lite import layers as L

import digits


def classifier(head, body_lr_mult):
    n = digits.from_memory()
    features = digits.add_body(n, body_lr_mult)
    n[head] = L.InnerProduct(features, num_output=5, weight_filler=digits.XAVIER)
    n.loss = L.SoftmaxWithLoss(n[head], n.label)
    return n


def five_from(first, images, labels):
    chosen = (first <= labels) & (labels < first + 5)
    return images[chosen], labels[chosen] - first


train, test = digits.load()
digits.train(classifier("low", 1), *five_from(0, *train)).save("low.caffemodel")

# Weights are matched by name, so a head with a new name starts afresh. lr_mult 0 freezes the body.
net = digits.train(classifier("high", 0), *five_from(5, *train), weights="low.caffemodel")
print(f"Accuracy on 5 to 9: {digits.accuracy(net, 'high', *five_from(5, *test)):.1%}")
