"""A method of your own: exact diffusion (Yuan, Ying, Zhao and Sayed), beside gradient tracking.

python examples/exact_diffusion.py heart-disease/processed.*.data
"""

import sys

import gradmesh


def exact_diffusion(s, node):
    """ψ⁺ = x − a∇f(x);  φ = ψ⁺ + x − ψ;  x⁺ = (φ + Wφ)/2;  ψ₀ = x₀"""
    psi = s.x - node.step * node.gradient(s.x)
    phi = psi + s.x - (s.psi if s.k else s.x)
    s.psi = psi
    s.x = (phi + (yield gradmesh.Mix(phi))) / 2


if __name__ == "__main__":  # `gradmesh agent --plugin` loads this file too
    files = sys.argv[1:] or sys.exit(__doc__)
    for method in (exact_diffusion, "gt"):
        print(gradmesh.fit(files, target="num", positive=[1, 2, 3, 4], topology="ring", algorithm=method))
