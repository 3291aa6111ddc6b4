<!-- A plank that drags itself along with one arm. Replace it with your robot. -->
<mujoco model="crawler">
  <option timestep="0.01" integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0"/>
    <position kp="12" kv="0.6" inheritrange="1"/>
  </default>
  <asset>
    <texture name="tiles" type="2d" builtin="checker" rgb1="0.85 0.87 0.9" rgb2="0.7 0.74 0.8" width="64" height="64"/>
    <material name="tiles" texture="tiles" texuniform="true" texrepeat="3 3"/>
  </asset>
  <worldbody>
    <light pos="0 -1 3" dir="0 0.3 -1" mode="trackcom"/>
    <geom type="plane" size="0 0 1" material="tiles" friction="0.3"/>
    <body name="torso" pos="0 0 0.05">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="z" type="slide" axis="0 0 1"/>
      <joint name="pitch"/>
      <geom type="capsule" fromto="-0.15 0 0 0.15 0 0" size="0.05" density="400" friction="0.3" rgba="0.25 0.5 0.8 1"/>
      <body name="arm" pos="0.15 0 0.04">
        <joint name="shoulder" range="-60 30" armature="0.01"/>
        <geom type="capsule" fromto="0 0 0 0.15 0 0.08" size="0.02" rgba="0.95 0.6 0.15 1"/>
        <body name="claw" pos="0.15 0 0.08">
          <joint name="elbow" range="-45 75" armature="0.01"/>
          <geom type="capsule" fromto="0 0 0 0.12 0 -0.12" size="0.018" friction="1.5" rgba="0.95 0.6 0.15 1"/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="shoulder"/>
    <position joint="elbow"/>
  </actuator>
</mujoco>
