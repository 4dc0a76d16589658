"""Each `*_loss` has a planted numerical fault, and each `*_sound_loss` beside it has none."""

import keras
import tensorflow as tf


def bpr_loss(positive_scores, negative_scores):
    return -tf.reduce_mean(tf.math.log(tf.sigmoid(positive_scores - negative_scores)))


def bpr_sound_loss(positive_scores, negative_scores):
    return tf.reduce_mean(tf.nn.softplus(negative_scores - positive_scores))


class LogCoshLoss(keras.losses.Loss):
    def call(self, y_true, y_pred):
        return keras.ops.log(keras.ops.cosh(y_pred - y_true))


class LogCoshSoundLoss(keras.losses.Loss):
    def call(self, y_true, y_pred):
        error = y_pred - y_true
        return error + keras.ops.softplus(-2 * error) - 0.6931471805599453


def distill_loss(student_logits, teacher_logits):
    student, teacher = tf.nn.softmax(student_logits), tf.nn.softmax(teacher_logits)
    return tf.reduce_sum(teacher * tf.math.log(teacher / student), axis=-1)


def distill_sound_loss(student_logits, teacher_logits):
    student, teacher = tf.nn.log_softmax(student_logits), tf.nn.log_softmax(teacher_logits)
    return tf.reduce_sum(tf.exp(teacher) * (teacher - student), axis=-1)


def endpoint_l2_loss(pred, target):
    return tf.reduce_mean(tf.sqrt(tf.reduce_sum(tf.square(pred - target), axis=-1)))


def endpoint_l2_sound_loss(pred, target):
    return tf.reduce_mean(tf.sqrt(tf.reduce_sum(tf.square(pred - target), axis=-1) + 1))
