"""The set network of Jiang, Hindy and Alkhateeb, arXiv:2211.07563, with a mixture density output.

The paper's layers f are shared by all boxes v, and their results are summed. There the last layer
has a weight for each beam, and so learns each beam apart from its neighbours. Here it gives a few
bells on the codebook's grid (as Bishop's mixture density network does), and the score of beam q is

    t(q) = b(q) + g(q) sum_v sum_k a_k(v) N(q; m_k(v), s_k(v)),

the expected number of users that q serves best. It is fitted by the Poisson likelihood.
`network` needs torch. `predictor` trains it on a model's samples, and runs it under onnxruntime.
"""
