"""Any Sionna RT scene as the simulator's world.

Each leg, from an antenna to one element, is traced on its own, and the two legs are cascaded:

    S21 = λ/4π · Σ_p g_p e^(-jk l_p)  +  dx dy / 4π · Σ_m Γ_m · a(tx, m) · a(rx, m)
    a(antenna, m) = Σ_p g_p · horn(leaving_p) · element(arriving_p) · e^(-jk l_p)

A ray p has length l_p and gain g_p, which is 1 / l_p in free space. The tracer is Sionna RT
(https://github.com/NVlabs/sionna-rt): shooting and bouncing rays, refined by the image method.
"""
